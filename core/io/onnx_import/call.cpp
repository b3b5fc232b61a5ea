#include "core/io/onnx_import/call.h"

#include <algorithm>

namespace qat::onnx_import {

Shape shape_of(const Value& value) {
  if (const auto* array = std::get_if<Array>(&value)) return array->shape;
  if (const auto* expanded = std::get_if<Expanded>(&value)) return expanded->shape;
  if (const auto* scores = std::get_if<Scores>(&value)) return scores->shape;
  require(view_within(value) != nullptr, "reads a whole sequence");
  return view_within(value)->shape();
}

const View* view_within(const Value& value) {
  if (const auto* padded = std::get_if<Padded>(&value)) return &padded->view;
  if (const auto* expanded = std::get_if<Expanded>(&value)) return &expanded->view;
  if (const auto* pieces = std::get_if<Pieces>(&value)) return &pieces->view;
  if (const auto* scores = std::get_if<Scores>(&value)) return &scores->queries;
  return std::get_if<View>(&value);
}

const Value& Call::input(size_t index) const {
  require(has(index), "lacks an input");
  return *inputs[index];
}

bool Call::is_constant(size_t index) const { return std::holds_alternative<Array>(input(index)); }

const Array& Call::constant(size_t index) const {
  require(is_constant(index), "has weights or settings that depend on the image");
  return std::get<Array>(input(index));
}

const View& Call::view(size_t index) const {
  const Value& value = input(index);
  require(!is_constant(index), "has a constant in place of a feature map");
  require(!std::holds_alternative<Padded>(value), "follows padding, and is no convolution or pool");
  require(!std::holds_alternative<Expanded>(value), "follows Expand, and is no multiplication");
  require(!std::holds_alternative<Scores>(value), "is no part of plain attention");
  require(std::holds_alternative<View>(value), "reads a whole sequence");
  return std::get<View>(value);
}

const Array* Call::option(const std::string& name, size_t index) const {
  if (has(index)) return &constant(index);
  const auto found = node.numbers.find(name);
  if (found == node.numbers.end()) return nullptr;
  budget.spend(cost_of(found->second.shape));
  return &found->second;
}

double Call::number(const std::string& name, double otherwise, size_t index) const {
  const Array* given = option(name, index);
  if (given == nullptr) return otherwise;
  require(given->values.size() == 1, "has a list in place of a number");
  return given->values.front();
}

std::vector<int64_t> Call::list(const std::string& name, std::vector<int64_t> otherwise,
                                size_t index) const {
  const Array* given = option(name, index);
  return given == nullptr ? std::move(otherwise) : given->integers();
}

int64_t Call::integer(const std::string& name, int64_t otherwise) const {
  return to_integer(number(name, static_cast<double>(otherwise)));
}

std::string Call::text(const std::string& name, const char* otherwise) const {
  const auto found = node.texts.find(name);
  return found == node.texts.end() ? otherwise : found->second;
}

Array Call::for_each_channel(const View& view, const Array& constant) const {
  const Shape& shape = view.channels.shape;
  require(common_shape(constant.shape, view.shape()) == view.shape() &&
              common_shape(constant.shape, shape) == shape,
          "has a constant that differs from pixel to pixel");
  return broadcast(constant, shape, budget);
}

std::vector<size_t> Call::axes(size_t rank, size_t index) const {
  require(rank <= kMaxRank, "has a tensor with too many axes");
  std::vector<size_t> positions;
  for (const int64_t axis : list("axes", {}, index)) {
    const size_t position = position_in(rank, axis);
    require(std::ranges::count(positions, position) == 0, "names an axis twice");
    positions.push_back(position);
  }
  return positions;
}

}  // namespace qat::onnx_import
