#include "core/deploy/lowered_model.h"

#include <utility>

namespace qat {

OpId LoweredModel::add(LoweredOp op) {
  ops.push_back(std::move(op));
  return static_cast<OpId>(ops.size()) - 1;
}

at::Tensor real_biases(const LoweredModel& model, const LoweredOp& op) {
  const IntegerNode& layer = model.integers.nodes[op.source];
  if (layer.biases.is_floating_point()) return layer.biases;
  return layer.weight_scales.mul(model.input_grid(op).value_or(Grid()).scale).mul(layer.biases);
}

LoweredModel lower(IntegerModel integers, const Rewrite& rewrite) {
  LoweredModel model = {std::move(integers)};
  const auto emit = [&](LoweredOp op) {
    if (!rewrite) return model.add(std::move(op));
    rewrite(model, std::move(op));
    return static_cast<OpId>(model.ops.size()) - 1;
  };
  const auto& [graph, nodes, placement] = model.integers;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const std::string& name = graph[id].name;
    LoweredOp op = {graph[id], id, name + ".output", nodes[id].output, placement[id].output};
    for (OpId& read : op.node.inputs) read = model.outputs[read];
    if (op.node.rescales() && nodes[id].output_scales.eq(1).all().item<bool>()) {
      op.node.nonlinearity()->rescales = false;
    }
    const bool has_epilogue =
        op.node.residual() != kNoNode || op.node.activation() != Activation::kNone;
    if (op.node.has_weights() ? op.node.inner_site() != InnerSite::kNone
                              : has_epilogue && !op.node.is<op::Pointwise>()) {
      const int inner = placement[id].inner;
      LoweredOp product = {op.node, id,
                           inner == kNoQuantizer ? name : placement.quantizers[inner].name,
                           nodes[id].inner, inner};
      product.node.inputs.resize(1);
      op.node.op = op::Pointwise{std::exchange(*product.node.nonlinearity(), {})};
      op.node.inputs[0] = emit(std::move(product));
    }
    if (op.node.residual() != kNoNode) op.node.name += ".add";
    model.outputs.push_back(emit(std::move(op)));
  }
  return model;
}

}  // namespace qat
