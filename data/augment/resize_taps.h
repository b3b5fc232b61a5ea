#pragma once

// Pillow's fixed-point filter weights, so that pixels are those behind published accuracies.

#include <cstdint>
#include <vector>

#include "data/preprocessing.h"

namespace qat {

// Of 32 bits, 8 hold the pixel, one the sign and one the overshoot of the bicubic filter.
inline constexpr int kWeightBits = 22;
inline constexpr int32_t kHalfWeight = 1 << (kWeightBits - 1);

// Along one axis, each resized pixel is a weighted sum of `length` consecutive source pixels.
struct AxisTaps {
  int64_t length = 0;
  std::vector<int64_t> first;  // For each resized pixel. They never decrease.
  std::vector<int32_t> weights;

  [[nodiscard]] int32_t weight(int64_t pixel, int64_t tap) const {
    return tap < length ? weights[pixel * length + tap] : 0;
  }
};

// For the resized pixels from `first` to `first + count`. No tap lies outside the source.
AxisTaps axis_taps(int64_t source_size, int64_t resized_size, int64_t first, int64_t count,
                   Interpolation interpolation);

}  // namespace qat
