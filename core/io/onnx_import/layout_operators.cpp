// The operators that make constants, or only move values.

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "core/io/onnx_import/operators.h"
#include "core/io/onnx_import/tokens.h"

namespace qat::onnx_import {
namespace {

// `change` takes an Array or a View.
Value rearranged(const Call& call, const auto& change) {
  if (call.is_constant(0)) return change(call.constant(0));
  const auto* padded = std::get_if<Padded>(&call.input(0));
  if (padded == nullptr) return change(call.view(0));
  return Padded{change(padded->view), padded->margins, padded->fill};
}

Value with_shape(const Call& call, const Shape& shape) {
  return rearranged(call, [&](const auto& tensor) { return reshaped(tensor, shape); });
}

Array picked(const Call& call, const Array& array, size_t axis,
             const std::vector<int64_t>& indices) {
  return taken(array, axis, indices, call.budget);
}

View picked(const Call& call, const View& view, size_t axis, const std::vector<int64_t>& indices) {
  // As as_strided does with a whole batch.
  const int64_t extent = view.shape()[axis];
  if (std::ssize(indices) == extent && indices == numbered({extent}).integers()) return view;
  const std::optional<View> tokens = some_tokens(call, view, axis, indices);
  return tokens ? *tokens : taken(view, axis, indices, call.budget);
}

// The indices from `first` towards `end`.
std::vector<int64_t> steps_between(int64_t first, int64_t end, int64_t step, Budget& budget) {
  require(step != 0, "has a step of 0");
  const int64_t distance = step > 0 ? end - first : first - end;
  const int64_t count = std::max<int64_t>(distance + std::abs(step) - 1, 0) / std::abs(step);
  budget.spend(count);
  std::vector<int64_t> indices(count);
  for (int64_t index = 0; index < count; ++index) indices[index] = first + index * step;
  return indices;
}

// As Python clamps the bound of a slice.
int64_t bound_in(int64_t extent, int64_t bound, bool backwards = false) {
  const int64_t low = backwards ? -1 : 0;
  return std::clamp(bound < 0 ? bound + extent : bound, low, extent + low);
}

Value constant(const Call& call) {
  require(call.node.numbers.size() == 1, "holds no numbers");
  return call.node.numbers.begin()->second;
}

Value constant_of_shape(const Call& call) {
  const Array* given = call.option("value");
  return broadcast(given == nullptr ? Array{{}, {0}} : reshaped(*given, {}),
                   call.constant(0).integers(), call.budget);
}

Value range(const Call& call) {
  require(call.constant(0).is_integer, "counts in fractions");
  const auto given = [&](size_t index) { return to_integer(call.number("", 0, index)); };
  return list_of(steps_between(given(0), given(1), given(2), call.budget));
}

Value shape(const Call& call) {
  const Shape all = shape_of(call.input(0));
  const int64_t start = bound_in(std::ssize(all), call.integer("start", 0));
  const int64_t end = bound_in(std::ssize(all), call.integer("end", std::ssize(all)));
  return list_of({all.begin() + start, all.begin() + std::max(start, end)});
}

Value size(const Call& call) { return reshaped(list_of({count_of(shape_of(call.input(0)))}), {}); }

Value cast(const Call& call) {
  constexpr int64_t kBoolType = 9;
  const int64_t type = call.integer("to", 0);
  const bool to_float = call.node.type == "Cast"
                            ? is_float_type(type)
                            : !call.is_constant(1) || !call.constant(1).is_integer;
  if (!call.is_constant(0)) {
    require(to_float, "turns features into integers");
    return call.view(0);
  }
  Array array = call.constant(0);
  array.is_integer = !to_float;
  if (to_float) return array;
  for (double& value : array.values) {
    value = type == kBoolType ? static_cast<double>(value != 0) : std::trunc(value);
  }
  return array;
}

Value dropout(const Call& call) {
  View view = call.view(0);
  if (call.number("training_mode", 0, 2) != 0) view.dropout = call.number("ratio", 0.5, 1);
  require(view.dropout >= 0 && view.dropout < 1, "has an impossible ratio");
  return view;
}

Value reshape(const Call& call) {
  const Shape old = shape_of(call.input(0));
  require(call.option("shape", 1) != nullptr, "lacks an input");
  Shape shape = call.list("shape", {}, 1);
  if (call.integer("allowzero", 0) == 0) {
    for (size_t axis = 0; axis < std::min(shape.size(), old.size()); ++axis) {
      if (shape[axis] == 0) shape[axis] = old[axis];
    }
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = count_of(old) / cost_of(shape);
  }
  return with_shape(call, shape);
}

Value flatten(const Call& call) {
  const Shape old = shape_of(call.input(0));
  const auto cut = old.begin() + bound_in(std::ssize(old), call.integer("axis", 1));
  return with_shape(call, {count_of({old.begin(), cut}), count_of({cut, old.end()})});
}

Value squeeze(const Call& call) {
  const Shape old = shape_of(call.input(0));
  const std::vector<size_t> axes = call.axes(old.size(), 1);
  Shape shape;
  for (size_t axis = 0; axis < old.size(); ++axis) {
    const bool goes = axes.empty() ? old[axis] == 1 : std::ranges::count(axes, axis) > 0;
    if (!goes) shape.push_back(old[axis]);
  }
  return with_shape(call, shape);
}

Value unsqueeze(const Call& call) {
  Shape shape = shape_of(call.input(0));
  std::vector<size_t> axes = call.axes(shape.size() + call.list("axes", {}, 1).size(), 1);
  std::ranges::sort(axes);
  for (const size_t axis : axes) shape.insert(shape.begin() + static_cast<int64_t>(axis), 1);
  return with_shape(call, shape);
}

Value transpose(const Call& call) {
  const size_t rank = shape_of(call.input(0)).size();
  std::vector<int64_t> reversed(rank);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  std::vector<size_t> order;
  for (const int64_t axis : call.list("perm", reversed)) order.push_back(position_in(rank, axis));
  return rearranged(call, [&](const auto& tensor) { return transposed(tensor, order); });
}

Value gather(const Call& call) {
  Shape shape = shape_of(call.input(0));
  const size_t axis = position_in(shape.size(), call.integer("axis", 0));
  const Array& indices = call.constant(1);
  shape.insert(shape.erase(shape.begin() + static_cast<int64_t>(axis)), indices.shape.begin(),
               indices.shape.end());
  return rearranged(call, [&](const auto& tensor) {
    return reshaped(picked(call, tensor, axis, indices.integers()), shape);
  });
}

Value slice(const Call& call) {
  const Shape shape = shape_of(call.input(0));
  const std::vector<int64_t> starts = call.list("starts", {}, 1);
  const std::vector<int64_t> ends = call.list("ends", {}, 2);
  const std::vector<int64_t> steps = call.list("steps", Shape(starts.size(), 1), 4);
  std::vector<size_t> axes = call.axes(shape.size(), 3);
  if (axes.empty()) {
    axes.resize(std::min(starts.size(), shape.size()));
    std::iota(axes.begin(), axes.end(), 0);
  }
  require(starts.size() == axes.size() && ends.size() == axes.size() && steps.size() == axes.size(),
          "has lists of different lengths");
  return rearranged(call, [&](auto tensor) {
    for (size_t index = 0; index < axes.size(); ++index) {
      const int64_t extent = shape[axes[index]];
      const int64_t step = steps[index];
      const int64_t first = bound_in(extent, starts[index], step < 0);
      const int64_t end = bound_in(extent, ends[index], step < 0);
      if (first == 0 && end == extent && step == 1) continue;
      tensor = picked(call, tensor, axes[index], steps_between(first, end, step, call.budget));
    }
    return tensor;
  });
}

// The last piece gets what is left, if that is less than its size.
std::vector<int64_t> bounds_of(const Shape& sizes, int64_t extent) {
  std::vector<int64_t> bounds = {0};
  for (const int64_t size : sizes) {
    require(size >= 0, "has impossible sizes");
    bounds.push_back(std::min(bounds.back() + size, extent));
  }
  return bounds;
}

auto piece_of(const Call& call, const auto& tensor, size_t axis, const Shape& bounds,
              size_t index) {
  return picked(call, tensor, axis,
                steps_between(bounds[index], bounds[index + 1], 1, call.budget));
}

Value split(const Call& call) {
  const Shape shape = shape_of(call.input(0));
  const size_t axis = position_in(shape.size(), call.integer("axis", 0));
  const int64_t parts = std::ssize(call.node.outputs);
  call.budget.spend(parts);
  const Shape sizes = call.list("split", Shape(parts, (shape[axis] + parts - 1) / parts), 1);
  require(std::ssize(sizes) == parts, "has impossible sizes");
  return rearranged(call, [&](const auto& tensor) {
    return piece_of(call, tensor, axis, bounds_of(sizes, shape[axis]), call.output);
  });
}

Value split_to_sequence(const Call& call) {
  const Shape shape = call.view(0).shape();
  const size_t axis = position_in(shape.size(), call.integer("axis", 0));
  Shape sizes = call.constant(1).integers();
  if (call.constant(1).shape.empty()) {
    sizes.assign(steps_between(0, shape[axis], sizes[0], call.budget).size(), int64_t{sizes[0]});
  }
  return Pieces{call.view(0), axis, bounds_of(sizes, shape[axis])};
}

Value sequence_at(const Call& call) {
  const auto* pieces = std::get_if<Pieces>(&call.input(0));
  if (pieces == nullptr) throw Unsupported("reads a sequence that no split made");
  const size_t index = position_in(pieces->bounds.size() - 1, to_integer(call.number("", 0, 1)));
  return piece_of(call, pieces->view, pieces->axis, pieces->bounds, index);
}

Value joined(const Call& call, size_t axis) {
  std::vector<Array> parts;
  if (call.is_constant(0)) {
    if (!call.is_constant(call.inputs.size() - 1)) return with_class_tokens(call, axis);
    for (size_t index = 0; index < call.inputs.size(); ++index)
      parts.push_back(call.constant(index));
    return concatenated(parts, axis);
  }
  View result = call.view(0);
  require(result.axes[axis].none(), "joins pixels or images, not channels");
  Node node = {.op = op::Concat()};
  int64_t channels = 0;
  for (size_t index = 0; index < call.inputs.size(); ++index) {
    const View& part = call.view(index);
    require(part.axes == result.axes && part.size == result.size, "joins maps of different sizes");
    parts.push_back(numbered(part.channels.shape, channels));
    channels += std::ssize(part.channels.values);
    if (!part.channels.values.empty()) node.inputs.push_back(call.layers.select(part));
  }
  require(!node.inputs.empty(), "reads no channels");
  result.channels = concatenated(parts, axis);
  result.layer = node.inputs.size() > 1 ? call.layers.add({.node = node}) : node.input();
  return result;
}

Value concat(const Call& call) {
  return joined(call, position_in(shape_of(call.input(0)).size(), call.integer("axis", 0)));
}

// As a grey image is given to a model of colour ones.
Value tile(const Call& call) {
  const std::vector<int64_t> repeats = call.constant(1).integers();
  require(repeats.size() == shape_of(call.input(0)).size(), "has lists of different lengths");
  Value result = call.input(0);
  for (size_t axis = 0; axis < repeats.size(); ++axis) {
    if (repeats[axis] == 1) continue;
    require(repeats[axis] > 1, "has impossible sizes");
    call.budget.spend(cost_of({repeats[axis], call.is_constant(0)
                                                  ? cost_of(shape_of(result))
                                                  : cost_of(view_within(result)->channels.shape)}));
    Call copies = call;
    copies.inputs.assign(repeats[axis], &result);
    result = joined(copies, axis);
  }
  return result;
}

Value expand(const Call& call) {
  const Shape old = shape_of(call.input(0));
  const Shape shape = common_shape(old, call.constant(1).integers());
  if (call.is_constant(0)) return broadcast(call.constant(0), shape, call.budget);
  if (count_of(shape) == count_of(old)) return with_shape(call, shape);
  return Expanded{call.view(0), shape};
}

Value pad(const Call& call) {
  const View& view = call.view(0);
  const std::vector<int64_t> given = call.list("pads", {}, 1);
  if (std::ranges::count(given, 0) == std::ssize(given)) return view;
  require(call.text("mode", "constant") == "constant", "reflects or repeats the border");
  require(view.axes.size() <= 4, "pads what is no map");
  std::vector<size_t> axes = call.axes(view.axes.size(), 3);
  if (axes.empty()) {
    axes.resize(view.axes.size());
    std::iota(axes.begin(), axes.end(), 0);
  }
  require(given.size() == 2 * axes.size(), "has lists of different lengths");
  require(std::ranges::min(given) >= 0, "crops");
  Padded padded = {.view = view, .fill = call.number("value", 0, 2)};
  for (size_t index = 0; index < given.size(); ++index) {
    if (given[index] == 0) continue;
    const size_t axis = axes[index % axes.size()];
    // An extent of 1 leaves no mark on its axis.
    const auto runs_over = [&](Part part, size_t in_nchw) {
      return view.is_nchw()
                 ? axis == in_nchw
                 : view.axes[axis] == Parts().set(part) && view.channels.shape[axis] == 1;
    };
    const bool is_width = runs_over(kWidth, 3);
    require(is_width || runs_over(kHeight, 2), "pads channels or images");
    padded.margins.at((is_width ? 1 : 0) + 2 * (index / axes.size())) = given[index];
    (is_width ? padded.view.size.width : padded.view.size.height) += given[index];
    padded.view.axes[axis].set(is_width ? kWidth : kHeight);
  }
  return padded;
}

}  // namespace

Operators layout_operators() {
  return {{"Cast", cast},
          {"CastLike", cast},
          {"Concat", concat},
          {"Constant", constant},
          {"ConstantOfShape", constant_of_shape},
          {"Dropout", dropout},
          {"Expand", expand},
          {"Flatten", flatten},
          {"Gather", gather},
          {"Identity", [](const Call& call) { return rearranged(call, std::identity()); }},
          {"Pad", pad},
          {"Range", range},
          {"Reshape", reshape},
          {"SequenceAt", sequence_at},
          {"Shape", shape},
          {"Size", size},
          {"Slice", slice},
          {"Split", split},
          {"SplitToSequence", split_to_sequence},
          {"Squeeze", squeeze},
          {"Tile", tile},
          {"Transpose", transpose},
          {"Unsqueeze", unsqueeze}};
}

}  // namespace qat::onnx_import
