#include "core/quant/constraints.h"

namespace qat {

GridConstraints usual_constraints(const Graph& graph, const Target& target) {
  GridConstraints constraints(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const OpTraits& traits = graph[id].traits();
    constraints[id].keeps_input_grid =
        traits.moves_values || (traits.pools && target.coverage.pooling_keeps_grid);
    if (is_gate(graph[id].activation())) constraints[id].fixed_range = {0, 1};
  }
  return constraints;
}

}  // namespace qat
