#pragma once

#include <algorithm>
#include <cstdint>

#include "core/graph/shape.h"

namespace qat {

struct Axis {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t padding_before = 0;
  int64_t padding_after = 0;
  int64_t dilation = 1;

  [[nodiscard]] int64_t widest_padding() const { return std::max(padding_before, padding_after); }
  // libtorch's pools add such padding themselves. Any other is added to their input.
  [[nodiscard]] bool has_plain_padding() const {
    return padding_before == padding_after && 2 * padding_after <= size;
  }
  bool operator==(const Axis&) const = default;
};

struct Window {
  Axis height;
  Axis width;
  bool ceil_mode = false;       // Pooling only, as in PyTorch.
  bool counts_padding = false;  // Average pooling only.

  [[nodiscard]] int64_t area() const { return height.size * width.size; }
  [[nodiscard]] bool has_padding() const {
    return height.widest_padding() > 0 || width.widest_padding() > 0;
  }
  [[nodiscard]] bool has_plain_padding() const {
    return height.has_plain_padding() && width.has_plain_padding();
  }
  [[nodiscard]] bool is_dilated() const { return height.dilation > 1 || width.dilation > 1; }
  // Whether it is the whole of `map`, and no more.
  [[nodiscard]] bool covers(const TensorShape& map) const {
    return height.size == map.height && width.size == map.width && !has_padding() && !is_dilated();
  }
  bool operator==(const Window&) const = default;
};

constexpr Window square_window(int64_t size, int64_t stride = 1, int64_t padding = 0) {
  const Axis axis = {size, stride, padding, padding};
  return {axis, axis};
}

// Throws Misfit if any of its numbers is beyond the limits, or unless `suits_operator`.
void require_valid(const Window& window, bool suits_operator);

// `input`, with a pixel for each position of the window. Throws Misfit if there is none.
TensorShape slid_over(const Window& window, TensorShape input);

}  // namespace qat
