#include "core/graph/transformers.h"

#include <utility>

namespace qat {

bool is_like_transformer(const Graph& graph) {
  NodeId last_norm = kNoNode;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.is<op::LayerNorm>()) last_norm = id;
    if (node.traits().attends || (node.residual() != kNoNode && node.residual() < last_norm)) {
      return true;
    }
  }
  return false;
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
