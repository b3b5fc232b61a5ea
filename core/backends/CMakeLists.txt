qat_library(qat_backends TORCH
  SOURCES companions.cpp exactness.cpp onnx_builder.cpp onnx_export.cpp onnx_layout.cpp
          onnx_session.cpp
  PUBLIC qat_io
  PRIVATE nlohmann_json::nlohmann_json onnxruntime qat_onnx_proto)

# PyTorch's own builds carry the headers of an old protobuf, so those of ours must be found first.
get_target_property(protobuf_folders protobuf::libprotobuf INTERFACE_INCLUDE_DIRECTORIES)
list(GET protobuf_folders 0 protobuf_folder)
set(own_protobuf ${CMAKE_CURRENT_BINARY_DIR}/own_protobuf)
file(MAKE_DIRECTORY ${own_protobuf})
file(CREATE_LINK ${protobuf_folder}/google ${own_protobuf}/google SYMBOLIC)
target_include_directories(qat_backends SYSTEM BEFORE PRIVATE ${own_protobuf})
