#include "core/graph/blocks.h"

#include <algorithm>

namespace qat {
namespace {

constexpr int64_t kLayersOfChain = 3;

std::vector<NodeRange> smallest_ranges(const Graph& graph) {
  std::vector<NodeRange> ranges;
  NodeId earliest_read = graph.size();
  NodeId last = graph.output();
  for (NodeId id = graph.output(); id > 0; --id) {
    earliest_read = std::min(earliest_read, std::ranges::min(graph[id].inputs));
    if (earliest_read < id - 1) continue;
    ranges.push_back({id, last});
    last = id - 1;
  }
  ranges.push_back({0, 0});
  std::ranges::reverse(ranges);
  return ranges;
}

int64_t layers_in(const Graph& graph, NodeRange range) {
  return std::ranges::count_if(range.ids(), [&](NodeId id) { return graph[id].has_weights(); });
}

// What has no weights stays with the layers before it, whose output it often makes smaller.
bool ends_before(const Graph& graph, NodeRange block, NodeRange next) {
  const int64_t layers = layers_in(graph, block);
  if (layers == 0 || layers_in(graph, next) == 0) return false;
  const Node& last = graph[block.last];
  const bool is_bottleneck = last.has_weights() && last.activation() == Activation::kNone;
  return layers >= kLayersOfChain || next.last > next.first || is_bottleneck ||
         std::ranges::any_of(block.ids(), [&](NodeId id) { return graph[id].inputs.size() > 1; });
}

}  // namespace

std::vector<NodeRange> find_blocks(const Graph& graph) {
  std::vector<NodeRange> blocks;
  for (const NodeRange next : smallest_ranges(graph)) {
    if (blocks.empty() || ends_before(graph, blocks.back(), next)) {
      blocks.push_back(next);
    } else {
      blocks.back().last = next.last;
    }
  }
  return blocks;
}

}  // namespace qat
