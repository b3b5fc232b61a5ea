#pragma once

// Tensors that are known at import: weights, shapes and lists of channels.

#include <cstdint>
#include <vector>

#include "core/io/onnx_import/refusals.h"

namespace qat::onnx_import {

using Shape = std::vector<int64_t>;

struct Array {
  Shape shape;
  std::vector<double> values;  // Row-major.
  bool is_integer = false;

  [[nodiscard]] std::vector<int64_t> integers() const;
  [[nodiscard]] std::vector<float> floats() const { return {values.begin(), values.end()}; }
};

// All of these throw Unsupported for arguments that do not fit together.

int64_t count_of(const Shape& shape);
// The count, but with empty axes as 1, since loops still run over the others.
int64_t cost_of(const Shape& shape);
// Saturates far above any extent, and so far below overflow that sums and differences are safe.
int64_t to_integer(double value);
// A negative `index` counts from the end.
size_t position_in(size_t count, int64_t index);
Shape common_shape(Shape first, Shape second);

Array list_of(const std::vector<int64_t>& values);
// first, first + 1, and so on.
Array numbered(const Shape& shape, int64_t first = 0);

Array reshaped(Array array, const Shape& shape);
Array transposed(const Array& array, const std::vector<size_t>& order);
Array taken(const Array& array, size_t axis, const std::vector<int64_t>& indices, Budget& budget);
Array broadcast(const Array& array, const Shape& shape, Budget& budget);
// The `axes` stay, with an extent of 1.
Array averaged(const Array& array, const std::vector<size_t>& axes, Budget& budget);
Array concatenated(const std::vector<Array>& parts, size_t axis);

}  // namespace qat::onnx_import
