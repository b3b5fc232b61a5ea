#include "core/graph/graph.h"

#include <functional>
#include <numeric>
#include <utility>

namespace qat {
namespace {

constexpr int64_t kMaxChannels = 1 << 20;
constexpr const char* kInputName = "input";

}  // namespace

int64_t element_count(const std::vector<int64_t>& shape) {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

Graph::Graph(TensorShape image, op::Input input) : names_{kInputName} {
  if (input.scales.size() != input.shifts.size() ||
      (input.normalizes() && std::ssize(input.scales) != image.channels)) {
    throw InputError(
        "the model normalizes {} channels, and its images have {}. Check data.channels",
        input.scales.size(), image.channels);
  }
  entries_.push_back({.node = {.name = kInputName, .op = std::move(input)}, .shape = image});
}

NodeId Graph::add(Node node) {
  const auto require = [&](bool holds, const char* otherwise) {
    if (!holds) throw InputError("layer '{}' {}", node.name, otherwise);
  };
  std::vector<TensorShape> inputs;
  for (const NodeId read : node.inputs) {
    require(read >= 0 && read < size(), "reads a layer that does not come before it");
    inputs.push_back(shape(read));
  }
  require(!names_.contains(node.name), "is defined twice");
  TensorShape result;
  try {
    result = node.output_shape(inputs);
  } catch (const Misfit& misfit) {
    throw Misfit("layer '{}' {}", node.name, misfit.what());
  }
  require(result.channels >= 1 && result.channels <= kMaxChannels,
          "has an impossible channel count");

  for (const NodeId read : node.inputs) entries_[read].last_reader = size();
  names_.insert(node.name);
  std::vector<Parameter> declared = node.parameters(inputs);
  if (node.rescales()) {
    declared.push_back(
        {node.name + kOutputScaleSuffix, {result.channels}, Parameter::Role::kOutputScale, 1});
  }
  entries_.push_back({std::move(node), result, std::move(declared)});
  return output();
}

int64_t Graph::parameter_count() const {
  using enum Parameter::Role;
  int64_t count = 0;
  for (const Entry& each : entries_) {
    for (const Parameter& parameter : each.parameters) {
      const bool is_learned = parameter.role != kRunningMean &&
                              parameter.role != kRunningVariance && parameter.role != kOutputScale;
      if (is_learned) count += element_count(parameter.shape);
    }
  }
  return count;
}

int64_t Graph::fan_in(NodeId id) const { return element_count(weight_shape(id)) / channels(id); }

bool Graph::is_depthwise(NodeId id) const {
  const Node& node = (*this)[id];
  return node.has_weights() && weight_shape(id)[1] == 1 && channels(id) > 1 &&
         channels(id) == channels(node.input());
}

std::vector<NodeId> Graph::last_read_by(NodeId id) const {
  std::vector<NodeId> inputs = (*this)[id].inputs;
  std::erase_if(inputs, [&](NodeId read) { return entry(read).last_reader != id; });
  return inputs;
}

}  // namespace qat
