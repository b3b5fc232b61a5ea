qat_proto_library(qat_onnx_proto onnx.proto)
add_subdirectory(onnx_import)
add_subdirectory(tensor_files)

qat_library(qat_io TORCH UNITY
  SOURCES graph_json.cpp model_card.cpp model_files.cpp placement_json.cpp safetensors.cpp
          transformer_weights.cpp weights_file.cpp
  PUBLIC qat_deploy qat_geometry qat_onnx_import
  PRIVATE nlohmann_json::nlohmann_json qat_tensor_files)
