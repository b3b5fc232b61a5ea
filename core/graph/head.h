#pragma once

#include <set>
#include <string>

#include "core/graph/graph.h"

namespace qat {

// The last node that has weights. Pooling may follow it, as in SqueezeNet.
inline NodeId head_of(const Graph& graph) {
  NodeId id = graph.output();
  while (id > 0 && !graph[id].has_weights()) --id;
  return id;
}

// With those that come after the head, where they have a row for each class as well.
inline std::set<std::string> head_parameters(const Graph& graph) {
  std::set<std::string> names;
  for (NodeId id = head_of(graph); id < graph.size(); ++id) {
    for (const Parameter& parameter : graph.parameters(id)) names.insert(parameter.name);
  }
  return names;
}

}  // namespace qat
