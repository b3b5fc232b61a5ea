#pragma once

#include <optional>
#include <vector>

#include "core/graph/graph.h"
#include "core/quant/target.h"

namespace qat {

// Several runtimes fix these.
inline constexpr Grid kSigmoidGrid = {1.0F / 256, 0, 0, 255};
inline constexpr Grid kTanhGrid = {1.0F / 128, 128, 0, 255};

// What a runtime demands of the grid of a node's output.
struct GridConstraint {
  bool keeps_input_grid = false;
  std::optional<ValueRange> fixed_range;
  std::optional<int64_t> bits;  // In place of the target's, but not of a recipe's.

  void fix_to(const Grid& byte_grid) {
    fixed_range = {byte_grid.zero_point * byte_grid.scale,
                   byte_grid.highest_step() * byte_grid.scale};
    bits = 8;
  }
};

// One for each node.
using GridConstraints = std::vector<GridConstraint>;

// Those that all runtimes share, and that of the target's `pooling_keeps_grid`.
GridConstraints usual_constraints(const Graph& graph, const Target& target);

}  // namespace qat
