add_subdirectory(hub)
add_subdirectory(tensor_files)

qat_proto_library(qat_onnx_proto onnx.proto)
add_subdirectory(onnx_import)

qat_library(qat_formats TORCH
  SOURCES companions.cpp exactness.cpp graph_json.cpp onnx_builder.cpp placement_json.cpp
          model_card.cpp model_files.cpp onnx_export.cpp onnx_layout.cpp onnx_session.cpp safetensors.cpp
          weights_file.cpp
  PUBLIC qat_engine qat_onnx_import
  PRIVATE nlohmann_json::nlohmann_json onnxruntime qat_onnx_proto)
target_link_libraries(qat_formats PUBLIC qat_hub PRIVATE qat_tensor_files)

# PyTorch's own builds carry the headers of an old protobuf, so those of ours must be found first.
get_target_property(protobuf_folders protobuf::libprotobuf INTERFACE_INCLUDE_DIRECTORIES)
list(GET protobuf_folders 0 protobuf_folder)
set(own_protobuf ${CMAKE_CURRENT_BINARY_DIR}/own_protobuf)
file(MAKE_DIRECTORY ${own_protobuf})
file(CREATE_LINK ${protobuf_folder}/google ${own_protobuf}/google SYMBOLIC)
target_include_directories(qat_formats SYSTEM BEFORE PRIVATE ${own_protobuf})
