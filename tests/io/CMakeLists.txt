qat_test(tensor_files_test SOURCES safetensors_reader_test.cpp PRIVATE qat_tensor_files)
qat_test(model_files_test TORCH SOURCES model_files_test.cpp PRIVATE qat_run)
set_source_files_properties(model_files_test.cpp PROPERTIES
  COMPILE_DEFINITIONS QAT_VERSION1_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/version1")
qat_test(onnx_import_test SOURCES onnx_import_test.cpp PRIVATE qat_onnx_import qat_onnx_proto)
