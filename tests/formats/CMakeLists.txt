qat_test(tensor_files_test SOURCES safetensors_reader_test.cpp PRIVATE qat_tensor_files)
qat_test(formats_test TORCH SOURCES formats_test.cpp PRIVATE qat_train)
set_source_files_properties(formats_test.cpp PROPERTIES
  COMPILE_DEFINITIONS QAT_VERSION1_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/version1")
qat_test(onnx_import_test SOURCES onnx_import_test.cpp PRIVATE qat_onnx_import qat_onnx_proto)
qat_test(hub_settings_test SOURCES hub_settings_test.cpp PRIVATE qat_hub)
