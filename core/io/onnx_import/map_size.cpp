#include "core/io/onnx_import/map_size.h"

#include <algorithm>

namespace qat::onnx_import {
namespace {

bool is_plain(const Axis& axis) {
  return axis.padding_before == axis.padding_after && 2 * axis.padding_after <= axis.size;
}

// 0 if the window does not fit.
int64_t output_extent(const Window& window, const Axis& axis, int64_t input) {
  const int64_t room = input + axis.padding_before + axis.padding_after -
                       (axis.size - 1) * axis.dilation - 1 +
                       (window.ceil_mode ? axis.stride - 1 : 0);
  if (room < 0) return 0;
  const int64_t steps = room / axis.stride;
  if (!window.ceil_mode || steps * axis.stride < input + axis.padding_before) return steps + 1;
  // PyTorch drops a last window that starts in the padding, but only padding that it added itself.
  return is_plain(window.height) && is_plain(window.width) ? steps : 0;
}

}  // namespace

std::optional<MapSize> output_size(const Node& node, MapSize input) {
  if (node.op == Op::kGlobalAveragePool) return MapSize();
  const MapSize size = {output_extent(node.window, node.window.height, input.height),
                        output_extent(node.window, node.window.width, input.width)};
  if (size.height < 1 || size.width < 1 || (node.op == Op::kLinear && input != MapSize())) {
    return std::nullopt;
  }
  return size;
}

std::vector<MapSize> map_sizes(const Graph& graph, MapSize image) {
  std::vector<MapSize> sizes = {image};
  for (NodeId id = 1; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const std::optional<MapSize> size = output_size(node, sizes[node.input]);
    if (!size) break;
    const auto matches = [&](NodeId other) {
      return sizes[other] == *size || (node.op == Op::kMultiply && sizes[other] == MapSize());
    };
    if (!std::ranges::all_of(node.others, matches)) break;
    if (node.residual != kNoNode && !matches(node.residual)) break;
    sizes.push_back(*size);
  }
  return sizes;
}

NodeId first_misfit(const Graph& graph, MapSize image) {
  const std::vector<MapSize> sizes = map_sizes(graph, image);
  if (std::ssize(sizes) < graph.size()) return static_cast<NodeId>(sizes.size());
  return sizes.back() == MapSize() ? kNoNode : graph.output();
}

}  // namespace qat::onnx_import
