#include "core/graph/transformers.h"

#include <algorithm>
#include <utility>

namespace qat {

NodeId start_of_transformer(const Graph& graph) {
  NodeId start = kNoNode;
  NodeId last_norm = kNoNode;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.is<op::LayerNorm>() && graph.shape(id).pixels() > 1) last_norm = id;
    if (node.traits().attends && start == kNoNode) start = std::ranges::min(node.inputs);
    const NodeId stream = node.residual();
    if (stream == kNoNode || stream >= std::max(last_norm, start)) continue;
    start = start == kNoNode ? stream : std::min(start, stream);
    break;
  }
  if (start == kNoNode) return start;
  while (start > 0 && !graph[start].has_weights()) start = graph[start].input();
  return start > 0 && graph[start].input() == 0 ? 0 : start;
}

Graph with_output_scales(Graph graph) {
  if (!is_like_transformer(graph)) return graph;
  Graph result(graph.shape(0), graph.input());
  for (NodeId id = 1; id < graph.size(); ++id) {
    Node node = graph[id];
    if (node.has_weights() && is_gelu(node.activation())) node.nonlinearity()->rescales = true;
    result.add(std::move(node));
  }
  return result;
}

}  // namespace qat
