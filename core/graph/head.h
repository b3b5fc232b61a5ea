#pragma once

#include "core/graph/graph.h"

namespace qat {

// The last node that has weights. Pooling may follow it, as in SqueezeNet.
inline NodeId head_of(const Graph& graph) {
  NodeId id = graph.output();
  while (id > 0 && !graph[id].has_weights()) --id;
  return id;
}

inline bool belongs_to_head(const std::string& parameter, const Graph& graph) {
  const Node& head = graph[head_of(graph)];
  const std::string owner = parameter.substr(0, parameter.rfind('.'));
  return owner == head.name || (head.norm && owner == head.norm->name);
}

}  // namespace qat
