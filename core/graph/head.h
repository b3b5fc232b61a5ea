#pragma once

#include "core/graph/graph.h"

namespace qat {

// The last node that has weights. Pooling may follow it, as in SqueezeNet.
inline NodeId head_of(const Graph& graph) {
  NodeId id = graph.output();
  while (id > 0 && !graph[id].has_weights()) --id;
  return id;
}

}  // namespace qat
