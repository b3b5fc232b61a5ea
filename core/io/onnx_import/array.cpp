#include "core/io/onnx_import/array.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace qat::onnx_import {
namespace {

constexpr int64_t kMaxCount = int64_t{1} << 48;
constexpr const char* kMisfit = "has inputs whose shapes do not fit";

Shape strides_of(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Array strided(const Array& array, const Shape& shape, const Shape& strides) {
  Array result = {shape, std::vector<double>(count_of(shape)), array.is_integer};
  Shape index(shape.size());
  int64_t offset = 0;
  for (double& value : result.values) {
    value = array.values[offset];
    for (size_t axis = shape.size(); axis-- > 0;) {
      offset += strides[axis];
      if (++index[axis] < shape[axis]) break;
      offset -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
  return result;
}

// Appends the block of `size` values that has this `number`.
void append_block(Array& target, const Array& source, int64_t number, int64_t size) {
  const auto first = source.values.begin() + number * size;
  target.values.insert(target.values.end(), first, first + size);
}

int64_t count_before(Shape shape, size_t axis) {
  shape.resize(axis);
  return count_of(shape);
}

}  // namespace

std::vector<int64_t> Array::integers() const {
  std::vector<int64_t> result(values.size());
  std::ranges::transform(values, result.begin(), to_integer);
  return result;
}

int64_t cost_of(const Shape& shape) {
  require(shape.size() <= kMaxRank, "has a tensor with too many axes");
  int64_t cost = 1;
  for (const int64_t extent : shape) {
    require(extent >= 0 && extent <= kMaxCount / cost, "has a tensor of an impossible size");
    cost *= std::max<int64_t>(extent, 1);
  }
  return cost;
}

int64_t count_of(const Shape& shape) {
  const int64_t cost = cost_of(shape);
  return std::ranges::count(shape, 0) > 0 ? 0 : cost;
}

int64_t to_integer(double value) {
  require(!std::isnan(value), "has NaN in place of an integer");
  constexpr double kBound = 2.0 * kMaxCount;
  return static_cast<int64_t>(std::clamp(value, -kBound, kBound));
}

size_t position_in(size_t count, int64_t index) {
  const auto end = static_cast<int64_t>(count);
  require(index >= -end && index < end, "has an axis or index that is out of range");
  return static_cast<size_t>(index < 0 ? index + end : index);
}

Shape common_shape(Shape first, Shape second) {
  if (first.size() < second.size()) first.swap(second);
  second.insert(second.begin(), first.size() - second.size(), 1);
  for (size_t axis = 0; axis < first.size(); ++axis) {
    if (first[axis] == 1) first[axis] = second[axis];
    require(second[axis] == 1 || second[axis] == first[axis], kMisfit);
  }
  return first;
}

Array list_of(const std::vector<int64_t>& values) {
  return {{std::ssize(values)}, {values.begin(), values.end()}, true};
}

Array numbered(const Shape& shape, int64_t first) {
  Array result = {shape, std::vector<double>(count_of(shape)), true};
  std::iota(result.values.begin(), result.values.end(), static_cast<double>(first));
  return result;
}

Array reshaped(Array array, const Shape& shape) {
  require(count_of(shape) == std::ssize(array.values), kMisfit);
  array.shape = shape;
  return array;
}

Array transposed(const Array& array, const std::vector<size_t>& order) {
  std::vector<size_t> axes(array.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  require(std::ranges::is_permutation(order, axes), "has an impossible order of axes");
  const Shape old_strides = strides_of(array.shape);
  Shape shape;
  Shape strides;
  for (const size_t axis : order) {
    shape.push_back(array.shape[axis]);
    strides.push_back(old_strides[axis]);
  }
  return strided(array, shape, strides);
}

Array taken(const Array& array, size_t axis, const std::vector<int64_t>& indices, Budget& budget) {
  Array result = {array.shape, {}, array.is_integer};
  result.shape[axis] = std::ssize(indices);
  budget.spend(cost_of(result.shape));
  const int64_t extent = array.shape[axis];
  const int64_t block = strides_of(array.shape)[axis];
  const int64_t rows = count_before(array.shape, axis);
  for (int64_t row = 0; row < rows; ++row) {
    for (const int64_t index : indices) {
      const auto position = static_cast<int64_t>(position_in(extent, index));
      append_block(result, array, row * extent + position, block);
    }
  }
  return result;
}

Array broadcast(const Array& array, const Shape& shape, Budget& budget) {
  require(common_shape(array.shape, shape) == shape, kMisfit);
  budget.spend(cost_of(shape));
  Shape strides = strides_of(array.shape);
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (array.shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), shape.size() - strides.size(), 0);
  return strided(array, shape, strides);
}

Array averaged(const Array& array, const std::vector<size_t>& axes, Budget& budget) {
  Shape shape = array.shape;
  for (const size_t axis : axes) shape[axis] = 1;
  Array result = {shape, std::vector<double>(count_of(shape))};
  const auto terms = static_cast<double>(array.values.size()) / static_cast<double>(cost_of(shape));
  const Array targets = broadcast(numbered(shape), array.shape, budget);
  for (size_t index = 0; index < array.values.size(); ++index) {
    result.values[static_cast<size_t>(targets.values[index])] += array.values[index] / terms;
  }
  return result;
}

Array concatenated(const std::vector<Array>& parts, size_t axis) {
  Array result = {parts.front().shape, {}, parts.front().is_integer};
  result.shape[axis] = 0;
  for (const Array& part : parts) {
    Shape shape = part.shape;
    require(shape.size() == result.shape.size(), kMisfit);
    shape[axis] = result.shape[axis] += shape[axis];
    require(shape == result.shape, kMisfit);
  }
  result.values.reserve(count_of(result.shape));
  const int64_t block = strides_of(result.shape)[axis];
  const int64_t rows = count_before(result.shape, axis);
  for (int64_t row = 0; row < rows; ++row) {
    for (const Array& part : parts) append_block(result, part, row, part.shape[axis] * block);
  }
  return result;
}

}  // namespace qat::onnx_import
