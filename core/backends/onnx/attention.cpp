// Attention, as the plain operators that TensorRT and OpenVINO fuse again.
#include "core/backends/onnx/writer.h"

namespace qat {

std::string write_attention(OnnxWriter& writer, const LoweredOp& op, const op::Attention& attention,
                            std::vector<std::string> inputs) {
  OnnxBuilder& onnx = writer.onnx();
  const IntegerModel& model = writer.model().integers;
  const std::string& name = op.node.name;
  const int64_t channels = model.graph.channels(op.source);
  const bool is_packed = inputs.size() == 1;
  const auto by_head = [&](int index, const char* suffix, const std::vector<int64_t>& order) {
    const std::string part = name + suffix;
    std::string value = is_packed
                            ? onnx.slice(part + ".third", inputs[0], 2, index * channels, channels)
                            : inputs[index];
    value =
        onnx.reshape(part + ".split", value, {0, 0, attention.heads, channels / attention.heads});
    return writer.requantized(part, onnx.transpose(part + ".turned", value, order),
                              writer.model().input_grid(op, is_packed ? 0 : index));
  };
  const std::string queries = by_head(0, ".queries", {0, 2, 1, 3});
  const std::string keys = by_head(1, ".keys", {0, 2, 3, 1});
  const std::string values = by_head(2, ".values", {0, 2, 1, 3});

  std::string value = onnx.node("MatMul", name + ".products", {queries, keys});
  value =
      onnx.node("Mul", name + ".scores", {value, onnx.scalar(name + ".scale", attention.scale)});
  value = onnx.node("Softmax", name + ".softmax", {value});
  onnx.set_int("axis", -1);
  value = writer.quantized({op.node, op.source, name + ".probabilities",
                            model.nodes[op.source].inner, model.placement[op.source].inner},
                           value);
  value = onnx.node("MatMul", name + ".mixed", {value, values});
  return onnx.reshape(name, onnx.transpose(name + ".by_token", value, {0, 2, 1, 3}),
                      {0, 0, channels});
}

}  // namespace qat
