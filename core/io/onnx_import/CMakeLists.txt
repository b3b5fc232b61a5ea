qat_library(qat_onnx_import UNITY
  SOURCES arithmetic_operators.cpp array.cpp attention.cpp call.cpp constant_operators.cpp
          curves.cpp fusion.cpp import.cpp tokens.cpp
          input_form.cpp input_normalization.cpp interpreter.cpp layer_norm_operators.cpp
          layers.cpp layout_operators.cpp names.cpp new_head.cpp old_opsets.cpp onnx_file.cpp
          prelu_operators.cpp response_norm_operators.cpp view.cpp window_operators.cpp
  PUBLIC qat_graph
  PRIVATE qat_onnx_proto)
qat_prefer_own_protobuf(qat_onnx_import)
