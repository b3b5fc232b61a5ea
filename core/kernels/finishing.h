#pragma once

#include <cstdint>

#include "core/quant/grid.h"

namespace qat {

// Takes whole sums to a grid's steps, as a runtime does: float(sum + bias) * multiplier, rounded.
struct Requantization {
  const int32_t* biases = nullptr;  // Both have an entry for each channel.
  const float* multipliers = nullptr;
  float lowest_step = 0;
  float highest_step = 0;
  Rounding rounding = Rounding::kHalfEven;
};

// What a convolution does with its output while that is in cache. At most one is set, and only for
// kernels that have DenseKernels.
struct Finishing {
  double* moments = nullptr;  // Gets each channel's sum, and after those each sum of squares.
  const Requantization* requantization = nullptr;
};

}  // namespace qat
