# It needs only libtorch, and the GPU tests run it.
qat_library(qat_onnx_runtime_arithmetic TORCH UNITY
  SOURCES onnx/layout.cpp onnx_runtime/kernels.cpp onnx_runtime/lookups.cpp
  PUBLIC qat_deploy)
if(QAT_CORE_ONLY)
  return()
endif()

qat_library(qat_backends TORCH UNITY
  SOURCES backend.cpp layer_table.cpp qdq.cpp snpe.cpp tensorrt.cpp tidl.cpp
          onnx/activations.cpp onnx/builder.cpp onnx/operators.cpp onnx/products.cpp
          onnx/session.cpp onnx/writer.cpp
          onnx_runtime/backend.cpp onnx_runtime/exactness.cpp
  PUBLIC qat_io
  PRIVATE nlohmann_json::nlohmann_json onnxruntime qat_onnx_proto qat_onnx_runtime_arithmetic)

# PyTorch's own builds carry the headers of an old protobuf, so those of ours must be found first.
get_target_property(protobuf_folders protobuf::libprotobuf INTERFACE_INCLUDE_DIRECTORIES)
list(GET protobuf_folders 0 protobuf_folder)
set(own_protobuf ${CMAKE_CURRENT_BINARY_DIR}/own_protobuf)
file(MAKE_DIRECTORY ${own_protobuf})
file(CREATE_LINK ${protobuf_folder}/google ${own_protobuf}/google SYMBOLIC)
target_include_directories(qat_backends SYSTEM BEFORE PRIVATE ${own_protobuf})
