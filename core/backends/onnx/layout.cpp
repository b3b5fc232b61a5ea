#include "core/backends/onnx/layout.h"

#include <algorithm>

namespace qat {
namespace {

// How far the last window reaches past the padding.
int64_t overhang(const Axis& axis, int64_t input, int64_t output) {
  const int64_t end = (output - 1) * axis.stride + (axis.size - 1) * axis.dilation + 1;
  return std::max<int64_t>(end - axis.padding_before - input - axis.padding_after, 0);
}

}  // namespace

bool are_bytes(std::initializer_list<std::optional<Grid>> grids) {
  return std::ranges::all_of(grids, [](const std::optional<Grid>& grid) {
    return grid && grid->code_min >= 0 && grid->code_max <= 255;
  });
}

Grid hard_gate_sum(Grid gate) {
  gate.scale *= 6;
  return narrowed(gate, Activation::kRelu6);
}

std::vector<bool> find_head(const Graph& graph, bool fusable) {
  const auto is_last_product = [&](NodeId id) {
    const auto* conv = std::get_if<op::Conv>(&graph[id].op);
    return fusable && id == graph.output() && conv != nullptr && conv->groups == 1 &&
           conv->window.covers(graph.shape(graph[id].input()));
  };
  std::vector<bool> in_head(graph.size(), true);
  for (NodeId id = graph.output(); id >= 0; --id) {
    const bool is_product = graph[id].is<op::Linear>() || is_last_product(id);
    if (!is_product || graph[id].residual() != kNoNode) in_head[id] = false;
    if (in_head[id]) continue;
    for (const NodeId read : graph[id].inputs) in_head[read] = false;
  }
  return in_head;
}

std::vector<bool> find_token_operations(const LoweredModel& model) {
  std::vector<bool> on_tokens;
  for (const LoweredOp& op : model.ops) {
    const auto* conv = std::get_if<op::Conv>(&op.node.op);
    const bool is_matrix_product = conv != nullptr && conv->groups == 1 &&
                                   conv->window == Window() && !op.grid &&
                                   op.source != model.integers.graph.output();
    const bool follows_input = is_matrix_product || op.node.is<op::Pointwise>();
    on_tokens.push_back(follows_input ? on_tokens[op.node.input()] : op.node.traits().on_tokens);
  }
  return on_tokens;
}

PoolLayout lay_out_pool(const Window& window, const TensorShape& input, bool on_bytes) {
  const TensorShape output = slid_over(window, input);
  PoolLayout layout = {.window = window};
  auto& [height, width, ceil_mode, counts_padding] = layout.window;
  ceil_mode = false;
  const int64_t rows = overhang(height, input.height, output.height);
  const int64_t columns = overhang(width, input.width, output.width);
  // The float kernel of ONNX Runtime 1.24 counts no more padding below than there is on the left.
  const bool is_miscounted = !on_bytes && width.padding_before < height.padding_after;
  if (counts_padding && (rows + columns > 0 || is_miscounted)) {
    // The padding counts and any overhang does not, so the padding becomes a part of the input.
    if (window.has_padding()) {
      layout.margins = {0, 0, height.padding_before, width.padding_before,
                        0, 0, height.padding_after,  width.padding_after};
    }
    height.padding_before = height.padding_after = width.padding_before = width.padding_after = 0;
    counts_padding = false;
  }
  height.padding_after += rows;
  width.padding_after += columns;
  // Only a dilated max pool can need more padding than ONNX Runtime takes.
  const bool fits = height.padding_after < height.size && width.padding_after < width.size;
  return fits ? layout : PoolLayout{.window = window};
}

}  // namespace qat
