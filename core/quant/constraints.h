#pragma once

#include <optional>
#include <vector>

#include "core/graph/graph.h"
#include "core/quant/target.h"

namespace qat {

// What a runtime demands of the grid of a node's output.
struct GridConstraint {
  bool keeps_input_grid = false;
  std::optional<ValueRange> fixed_range;
};

// One for each node.
using GridConstraints = std::vector<GridConstraint>;

// Those that all runtimes share, and that of the target's `pooling_keeps_grid`.
GridConstraints usual_constraints(const Graph& graph, const Target& target);

}  // namespace qat
