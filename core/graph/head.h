#pragma once

#include <algorithm>

#include "core/graph/graph.h"

namespace qat {

// The last node that has weights. Pooling may follow it, as in SqueezeNet.
inline NodeId head_of(const Graph& graph) {
  NodeId id = graph.output();
  while (id > 0 && !graph[id].has_weights()) --id;
  return id;
}

inline bool belongs_to_head(const std::string& parameter, const Graph& graph) {
  return std::ranges::count(graph.parameters(head_of(graph)), parameter, &Parameter::name) > 0;
}

}  // namespace qat
