# It needs only libtorch, and the GPU tests run it.
qat_library(qat_onnx_runtime_arithmetic TORCH UNITY
  SOURCES onnx/layout.cpp onnx_runtime/kernels.cpp onnx_runtime/lookups.cpp
  PUBLIC qat_deploy)
if(QAT_CORE_ONLY)
  return()
endif()

qat_library(qat_backends TORCH UNITY
  SOURCES backend.cpp layer_table.cpp qdq.cpp snpe.cpp tensorrt.cpp tidl.cpp
          onnx/activations.cpp onnx/attention.cpp onnx/builder.cpp onnx/operators.cpp
          onnx/products.cpp onnx/session.cpp onnx/writer.cpp
          onnx_runtime/backend.cpp onnx_runtime/exactness.cpp
  PUBLIC qat_io
  PRIVATE nlohmann_json::nlohmann_json onnxruntime qat_onnx_proto qat_onnx_runtime_arithmetic)
qat_prefer_own_protobuf(qat_backends)
