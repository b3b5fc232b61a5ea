# It needs only libtorch, and the GPU tests run it.
qat_library(qat_onnx_runtime_arithmetic TORCH UNITY
  SOURCES onnx/layout.cpp onnx_runtime/kernels.cpp onnx_runtime/lookups.cpp
  PUBLIC qat_deploy)
if(QAT_CORE_ONLY)
  return()
endif()

# ExecuTorch needs its empty lists to be there, and LiteRT's tools need theirs to be left out.
qat_flatbuffers_library(qat_executorch_schemas SCHEMAS executorch/delegate.fbs executorch/program.fbs
  OPTIONS --force-empty)
qat_flatbuffers_library(qat_tflite_schema SCHEMAS tflite/schema.fbs)

qat_library(qat_backends TORCH UNITY
  SOURCES backend.cpp layer_table.cpp ppl.cpp pytorch.cpp qdq.cpp snpe.cpp tengine.cpp tensorrt.cpp
          tidl.cpp vitis.cpp
          onnx/activations.cpp onnx/attention.cpp onnx/builder.cpp onnx/operators.cpp
          onnx/products.cpp onnx/session.cpp onnx/writer.cpp
          onnx_runtime/backend.cpp onnx_runtime/exactness.cpp
  PUBLIC qat_io
  PRIVATE qat_edge_backends nlohmann_json::nlohmann_json onnxruntime qat_onnx_proto qat_onnx_runtime_arithmetic)
qat_prefer_own_protobuf(qat_backends)

qat_library(qat_edge_backends TORCH UNITY
  SOURCES tflite/builder.cpp tflite/file.cpp tflite/integer_operators.cpp tflite/limits.cpp
          tflite/widening.cpp
          tflite/micro.cpp tflite/translation.cpp tflite/library.cpp
          tflite/backend.cpp tflite/fixed_point.cpp tflite/interpreter.cpp tflite/kernels.cpp
          tflite/runner.cpp tflite/float_kernels.cpp tflite/float_operators.cpp
          executorch/backend.cpp executorch/read_delegate.cpp
          executorch/write_delegate.cpp
  PRIVATE ${CMAKE_DL_LIBS} nlohmann_json::nlohmann_json qat_backends qat_engine
          qat_executorch_schemas qat_tflite_schema)
