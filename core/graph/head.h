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

// Also if it comes after the head, where it has a row for each class as well.
inline bool belongs_to_head(const std::string& parameter, const Graph& graph) {
  for (NodeId id = head_of(graph); id < graph.size(); ++id) {
    if (std::ranges::count(graph.parameters(id), parameter, &Parameter::name) > 0) return true;
  }
  return false;
}

}  // namespace qat
