#pragma once

#include "core/graph/graph.h"

namespace qat {

// Whether it attends, or has a LayerNorm within a residual block, as ConvNeXt does too. Nothing
// normalizes the sum of such blocks, and a few of its channels grow to a hundred times the others.
inline bool is_like_transformer(const Graph& graph) {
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

}  // namespace qat
