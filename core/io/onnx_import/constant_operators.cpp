// Operators that are taken only where they work out constants: the loop in which PyTorch's newer
// exporter makes the indices of as_strided, and the resizing of a transformer's positions.
#include <algorithm>
#include <cmath>

#include "core/io/onnx_import/operators.h"

namespace qat::onnx_import {
namespace {

std::vector<Value> run_subgraph(const Call& call, std::string_view attribute,
                                std::vector<Value> inputs, size_t outputs) {
  const auto& subgraphs = call.node.subgraphs;
  const auto found = std::ranges::find(subgraphs, attribute, &Subgraph::attribute);
  require(found != subgraphs.end() && found->inputs.size() == inputs.size() &&
              found->outputs.size() == outputs && call.output < outputs,
          "has a body that does not fit it");
  return call.run(*found, std::move(inputs));
}

bool holds_true(const Value& condition) {
  const auto* array = std::get_if<Array>(&condition);
  require(array != nullptr && array->values.size() == 1,
          "has a condition that depends on the image");
  return array->values.front() != 0;
}

Value if_then_else(const Call& call) {
  const char* branch = holds_true(call.input(0)) ? "then_branch" : "else_branch";
  return run_subgraph(call, branch, {}, call.node.outputs.size())[call.output];
}

Value loop(const Call& call) {
  std::vector<Value> carried = {call.has(1) ? call.input(1) : Array{{}, {1}, true}};
  for (size_t index = 2; index < call.inputs.size(); ++index) carried.push_back(call.input(index));
  require(call.has(0) && call.output + 1 < carried.size(),
          "has no fixed length, or collects its results");
  const int64_t turns = to_integer(call.number("", 0, 0));
  for (int64_t turn = 0; turn < turns && (!call.has(1) || holds_true(carried[0])); ++turn) {
    const size_t outputs = carried.size();
    carried.insert(carried.begin(), reshaped(list_of({turn}), {}));
    carried = run_subgraph(call, "body", std::move(carried), outputs);
  }
  return carried[call.output + 1];
}

const std::optional<Array>& joined_so_far(const Call& call) {
  const auto* sequence = std::get_if<ConstantSequence>(&call.input(0));
  require(sequence != nullptr, "reads a sequence that is not of constants");
  return sequence->joined;
}

Value sequence_insert(const Call& call) {
  const std::optional<Array>& before = joined_so_far(call);
  const Array& last = call.constant(1);
  require(!call.has(2) && !last.shape.empty(), "does not append a list");
  return ConstantSequence{before ? concatenated({*before, last}, 0) : last};
}

Value concat_from_sequence(const Call& call) {
  const std::optional<Array>& joined = joined_so_far(call);
  if (!joined || call.integer("axis", 0) != 0 || call.integer("new_axis", 0) != 0) {
    throw Unsupported("does not join lists end to end");
  }
  return *joined;
}

// Keys's cubic, at a distance of up to 2.
double cubic_weight(double distance, double a) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return a * (((distance - 5) * distance + 8) * distance - 4);
}

// Beyond its ends, the array repeats them.
Array resized_along(const Call& call, const Array& array, size_t axis, int64_t extent,
                    double scale) {
  Shape along(array.shape.size(), 1);
  along[axis] = extent;
  call.budget.spend(cost_of(along));
  const double a = call.number("cubic_coeff_a", -0.75);
  Array sum;
  for (int tap = -1; tap <= 2; ++tap) {
    std::vector<int64_t> indices;
    Array weights = {along};
    for (int64_t index = 0; index < extent; ++index) {
      const double centre = (static_cast<double>(index) + 0.5) / scale - 0.5;
      const double source = std::floor(centre) + tap;
      indices.push_back(std::clamp<int64_t>(to_integer(source), 0, array.shape[axis] - 1));
      weights.values.push_back(cubic_weight(std::abs(centre - source), a));
    }
    const Array term = taken(array, axis, indices, call.budget);
    weights = broadcast(weights, term.shape, call.budget);
    sum.shape = term.shape;
    sum.values.resize(term.values.size());
    for (size_t at = 0; at < term.values.size(); ++at)
      sum.values[at] += weights.values[at] * term.values[at];
  }
  return sum;
}

Value resize(const Call& call) {
  require(call.is_constant(0), "");
  const std::string grid = call.text("coordinate_transformation_mode", "half_pixel");
  require(call.text("mode", "nearest") == "cubic" && call.integer("antialias", 0) == 0 &&
              call.integer("exclude_outside", 0) == 0 && call.option("axes") == nullptr &&
              call.text("keep_aspect_ratio_policy", "stretch") == "stretch" &&
              (grid == "half_pixel" || grid == "pytorch_half_pixel"),
          "is not PyTorch's plain bicubic one");
  Array array = call.constant(0);
  const bool has_sizes = call.has(3);
  const std::vector<double>& given = call.constant(has_sizes ? 3 : 2).values;
  require(given.size() == array.shape.size() && !array.values.empty(),
          "has lists of different lengths");
  for (size_t axis = 0; axis < given.size(); ++axis) {
    const auto old = static_cast<double>(array.shape[axis]);
    const double scale = has_sizes ? given[axis] / old : given[axis];
    const int64_t extent = to_integer(has_sizes ? given[axis] : old * scale);
    if (scale == 1) continue;
    require(extent > (grid == "half_pixel" ? 0 : 1), "has impossible sizes");
    array = resized_along(call, array, axis, extent, scale);
  }
  return array;
}

}  // namespace

Operators constant_operators() {
  return {{"ConcatFromSequence", concat_from_sequence},
          {"If", if_then_else},
          {"Loop", loop},
          {"Resize", resize},
          {"SequenceEmpty", [](const Call& /*call*/) -> Value { return ConstantSequence(); }},
          {"SequenceInsert", sequence_insert}};
}

}  // namespace qat::onnx_import
