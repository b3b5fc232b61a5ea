#include "core/backends/onnx_layout.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/graph/windows.h"

namespace qat {
namespace {

// How far the last window reaches past the padding.
int64_t overhang(const Axis& axis, int64_t input, int64_t output) {
  const int64_t end = (output - 1) * axis.stride + (axis.size - 1) * axis.dilation + 1;
  return std::max<int64_t>(end - axis.padding_before - input - axis.padding_after, 0);
}

}  // namespace

std::vector<MapSize> map_sizes(const ModelCard& card) {
  const int64_t side = card.preprocessing.image_size;
  std::vector<MapSize> sizes = onnx_import::map_sizes(card.graph, {side, side});
  if (std::ssize(sizes) == card.graph.size()) return sizes;
  throw InputError("layer '{}' does not fit images of {} px. Set another data.image_size",
                   card.graph[static_cast<NodeId>(sizes.size())].name, side);
}

std::vector<bool> find_head(const Graph& graph, const std::vector<MapSize>& sizes,
                            const Numerics& numerics) {
  // ONNX Runtime has an integer kernel with float results only for Gemm.
  const auto is_last_product = [&](NodeId id) {
    const Node& node = graph[id];
    return numerics.onnx_kernels && id == graph.output() && node.op == Op::kConv &&
           node.groups == 1 &&
           covers(node.window, sizes[node.input].height, sizes[node.input].width);
  };
  std::vector<bool> in_head(graph.size(), true);
  for (NodeId id = graph.output(); id >= 0; --id) {
    const bool is_product = graph[id].op == Op::kLinear || is_last_product(id);
    if (!is_product || graph[id].residual != kNoNode) in_head[id] = false;
    if (in_head[id]) continue;
    for (const NodeId read : graph[id].inputs()) in_head[read] = false;
  }
  return in_head;
}

PoolLayout lay_out_pool(const Node& pool, MapSize input, MapSize output, bool on_bytes) {
  PoolLayout layout = {.window = pool.window};
  auto& [height, width, ceil_mode, counts_padding] = layout.window;
  ceil_mode = false;
  const int64_t rows = overhang(height, input.height, output.height);
  const int64_t columns = overhang(width, input.width, output.width);
  // The float kernel of ONNX Runtime 1.24 counts no more padding below than there is on the left.
  const bool is_miscounted = !on_bytes && width.padding_before < height.padding_after;
  if (counts_padding && (rows + columns > 0 || is_miscounted)) {
    // The padding counts and any overhang does not, so the padding becomes a part of the input.
    if (has_padding(pool.window)) {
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
  return fits ? layout : PoolLayout{.window = pool.window};
}

}  // namespace qat
