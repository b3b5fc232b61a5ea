#pragma once

#include <algorithm>
#include <cmath>

#include "core/graph/activation.h"
#include "core/quant/grid.h"

namespace qat {

// `grid` without the codes that a ReLU or ReLU6 before it rules out.
inline Grid narrowed(Grid grid, Activation activation) {
  const auto code_of = [&](float value) {
    return std::nearbyint(value / grid.scale) + grid.zero_point;
  };
  grid.code_min = std::max(grid.code_min, code_of(clamp_low(activation)));
  grid.code_max = std::min(grid.code_max, code_of(clamp_high(activation)));
  return grid;
}

}  // namespace qat
