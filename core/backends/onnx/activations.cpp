#include <fmt/format.h>

#include <numbers>

#include "core/backends/onnx/layout.h"
#include "core/backends/onnx/writer.h"

namespace qat {
namespace {

std::string write_activation(OnnxWriter& writer, const LoweredOp& lowered, const std::string& x) {
  OnnxBuilder& onnx = writer.onnx();
  const std::string& layer = writer.model().integers.graph[lowered.source].name;
  int parts = 0;
  const auto op = [&](const char* type, const std::vector<std::string>& inputs) {
    return onnx.node(type, fmt::format("{}.activation{}", layer, parts++), inputs);
  };
  const auto number = [&](double value) { return onnx.scalar(layer + ".constant", value); };
  const auto with_alpha = [&](const char* type, double alpha) {
    std::string result = op(type, {x});
    onnx.set_float("alpha", alpha);
    return result;
  };
  const auto gated = [&](const std::string& gate) {
    if (lowered.grid) {
      Grid grid = *lowered.grid;
      if (grid.code_min == 0) grid.zero_point = 0;
      grid.scale = 1 / grid.highest_step();
      writer.file().within_activations.push_back({gate, {grid}});
    }
    return op("Mul", {x, gate});
  };
  const bool reads_own_result = lowered.node.has_weights() || lowered.node.residual() != kNoNode;
  if (is_relu(lowered.node.activation()) && lowered.grid && reads_own_result) {
    writer.file().within_activations.push_back({x, {*lowered.grid}});
  }
  switch (lowered.node.activation()) {
    case Activation::kNone:
      break;
    case Activation::kRelu:
      return op("Relu", {x});
    case Activation::kRelu6:
      return writer.clip(layer + ".relu6", x, 0, 6);
    case Activation::kHardSwish:
      return gated(with_alpha("HardSigmoid", 1.0 / 6));
    case Activation::kHardSigmoid:
      return with_alpha("HardSigmoid", 1.0 / 6);
    case Activation::kLeakyRelu:
      return with_alpha("LeakyRelu", lowered.node.nonlinearity()->leak);
    case Activation::kSilu:
      return gated(op("Sigmoid", {x}));
    case Activation::kSigmoid:
      return op("Sigmoid", {x});
    case Activation::kTanh:
      return op("Tanh", {x});
    case Activation::kErfGelu: {
      const std::string erf = op("Erf", {op("Div", {x, number(std::numbers::sqrt2)})});
      return op("Mul", {op("Mul", {x, op("Add", {erf, number(1)})}), number(0.5)});
    }
    case Activation::kGelu: {
      const std::string bend = op("Mul", {op("Mul", {x, x}), number(1.59576912 * 0.044715)});
      return op("Mul", {x, op("Sigmoid", {op("Mul", {x, op("Add", {bend, number(1.59576912)})})})});
    }
  }
  return x;
}

std::string rescaled_by_channel(OnnxWriter& writer, const LoweredOp& op, const std::string& x) {
  if (!op.node.rescales()) return x;
  const at::Tensor& scales = writer.model().integers.nodes[op.source].output_scales;
  const bool ends_in_channels = writer.is_on_tokens(op) || writer.is_in_head(op.source);
  const std::string name = op.node.name + kOutputScaleSuffix;
  OnnxBuilder& onnx = writer.onnx();
  return onnx.node("Mul", name + ".applied",
                   {x, onnx.constant(name, ends_in_channels ? scales : scales.view({-1, 1, 1}))});
}

std::string write_hard_gate(OnnxWriter& writer, const std::string& name, const std::string& x,
                            const Grid& gate) {
  OnnxBuilder& onnx = writer.onnx();
  const std::string three = onnx.node("DequantizeLinear", name + ".three",
                                      {onnx.scalar(name + ".three.codes", 1, at::kByte),
                                       onnx.scalar(name + ".three.scale", kThreeGrid.scale),
                                       onnx.scalar(name + ".three.zero_point", 0, at::kByte)});
  return writer.rescaled(name, onnx.node("Add", name + ".sum", {x, three}), hard_gate_sum(gate),
                         gate.scale);
}

}  // namespace

std::string write_output(OnnxWriter& writer, const LoweredOp& op, const std::string& value) {
  if (op.node.traits().moves_values) return writer.requantized(op.output_name, value, op.grid);
  const Activation activation = op.node.activation();
  if (op.table && op.grid) {
    if (activation == Activation::kHardSigmoid) {
      return write_hard_gate(writer, op.output_name, value, *op.grid);
    }
    Grid written = *op.grid;
    written.scale = op.table->write_scale;
    return writer.rescaled(op.output_name, write_activation(writer, op, value), written,
                           op.grid->scale);
  }
  // No Relu is written: the grid clips where it does. But ONNX Runtime would merge two grids that
  // no node stands between.
  const bool only_activates = op.node.is<op::Pointwise>() && op.node.residual() == kNoNode;
  if (writer.fuses({op.grid}) && !is_curved(activation) && !only_activates) {
    return writer.quantized(op, value, activation);
  }
  return writer.quantized(op, rescaled_by_channel(writer, op, write_activation(writer, op, value)));
}

}  // namespace qat
