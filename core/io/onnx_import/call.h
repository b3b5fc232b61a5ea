#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/io/onnx_import/layers.h"

namespace qat::onnx_import {

// What comes after an unsupported node.
struct Unknown {};

// Padding that the next window will take on.
struct Padded {
  View view;                            // Its size includes the margins.
  std::array<int64_t, 4> margins = {};  // Top, left, bottom, right.
  double fill = 0;
};

// A gate that was expanded to `shape`, which multiplying by it does anyway.
struct Expanded {
  View view;
  Shape shape;
};

// A tensor that was split into a sequence, at these `bounds`: 0 first, and its extent last.
struct Pieces {
  View view;
  size_t axis = 0;
  std::vector<int64_t> bounds;
};

// The products of queries and keys, on their way to attention's values.
struct Scores {
  View queries;  // Both end in tokens x channels.
  View keys;
  Shape shape;
  double scale = 1;
  bool is_normalized = false;  // A softmax has made probabilities of them.
};

// A sequence of constants, joined along their first axis.
struct ConstantSequence {
  std::optional<Array> joined;
};

// What a name in the file stands for.
using Value =
    std::variant<Unknown, Array, View, Padded, Expanded, Pieces, Scores, ConstantSequence>;

Shape shape_of(const Value& value);
// Null for constants.
const View* view_within(const Value& value);

// One node, as its operator sees it. What is missing or of the wrong kind throws Unsupported.
struct Call {
  static constexpr size_t kNoInput = SIZE_MAX;

  const FileNode& node;
  std::vector<const Value*> inputs;  // Null where one is left out.
  Layers& layers;
  Budget& budget;
  size_t output = 0;  // Which one is wanted.
  // From the inputs of one of the node's subgraphs to its outputs.
  std::function<std::vector<Value>(const Subgraph&, std::vector<Value>)> run;

  [[nodiscard]] bool has(size_t index) const {
    return index < inputs.size() && inputs[index] != nullptr;
  }
  [[nodiscard]] const Value& input(size_t index) const;
  [[nodiscard]] bool is_constant(size_t index) const;
  [[nodiscard]] const Array& constant(size_t index) const;
  [[nodiscard]] const View& view(size_t index) const;

  // Later opsets moved many attributes to inputs, so these look at the input `index` first.
  [[nodiscard]] const Array* option(const std::string& name, size_t index = kNoInput) const;
  [[nodiscard]] double number(const std::string& name, double otherwise,
                              size_t index = kNoInput) const;
  [[nodiscard]] std::vector<int64_t> list(const std::string& name, std::vector<int64_t> otherwise,
                                          size_t index = kNoInput) const;
  [[nodiscard]] int64_t integer(const std::string& name, int64_t otherwise) const;
  [[nodiscard]] std::string text(const std::string& name, const char* otherwise) const;
  // `constant` as it broadcasts over `view`, with a value for each channel.
  [[nodiscard]] Array for_each_channel(const View& view, const Array& constant) const;
  // The option `axes`, as positions among `rank`.
  [[nodiscard]] std::vector<size_t> axes(size_t rank, size_t index) const;
};

using Operator = Value (*)(const Call&);
using Operators = std::map<std::string_view, Operator>;

}  // namespace qat::onnx_import
