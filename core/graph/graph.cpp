#include "core/graph/graph.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/base/error.h"

namespace qat {
namespace {

constexpr int64_t kMaxChannels = 1 << 20;
constexpr int64_t kMaxWindow = 1 << 8;

bool is_valid(const Axis& axis) {
  const auto within = [](int64_t value, int64_t low) {
    return value >= low && value <= kMaxWindow;
  };
  return within(axis.size, 1) && within(axis.stride, 1) && within(axis.dilation, 1) &&
         within(axis.padding_before, 0) && within(axis.padding_after, 0);
}

bool is_valid(const Window& window, Op op) {
  return std::ranges::all_of(std::array{window.height, window.width}, [&](const Axis& axis) {
    if (!is_valid(axis)) return false;
    const int64_t padding = std::max(axis.padding_before, axis.padding_after);
    if (op == Op::kMaxPool) return padding < axis.size;
    if (op != Op::kAveragePool) return !window.ceil_mode;
    const bool plain = axis.padding_before == axis.padding_after && 2 * padding <= axis.size;
    return axis.dilation == 1 && (plain || window.counts_padding);
  });
}

bool is_valid_selection(std::vector<int64_t> selection, int64_t channels) {
  std::ranges::sort(selection);
  return !selection.empty() && selection.front() >= 0 && selection.back() < channels &&
         std::ranges::adjacent_find(selection) == selection.end();
}

}  // namespace

std::vector<NodeId> Node::inputs() const {
  std::vector<NodeId> all = others;
  if (input != kNoNode) all.insert(all.begin(), input);
  if (residual != kNoNode) all.push_back(residual);
  return all;
}

Graph::Graph() { nodes_.push_back({.op = Op::kInput, .name = "input", .channels = 3}); }

NodeId Graph::add(Node node) {
  const auto require = [&](bool condition, const char* problem) {
    if (!condition) throw InputError("layer '{}' {}", node.name, problem);
  };
  const auto exists = [&](NodeId id) { return id >= 0 && id < size(); };
  require(node.op != Op::kInput, "is a second input");
  require(exists(node.input) && std::ranges::all_of(node.inputs(), exists),
          "reads a layer that does not come before it");
  require(std::ranges::find(nodes_, node.name, &Node::name) == nodes_.end(), "is defined twice");
  require(is_valid(node.window, node.op), "has an impossible window");
  const int64_t input_channels = (*this)[node.input].channels;
  if (!node.has_weights()) node.channels = input_channels;
  if (node.op == Op::kConcat) {
    for (const NodeId other : node.others) node.channels += (*this)[other].channels;
  } else if (node.op == Op::kMultiply) {
    require(node.others.size() == 1 && ((*this)[node.others[0]].channels == input_channels ||
                                        (*this)[node.others[0]].channels == 1),
            "multiplies by a layer that does not match it");
  } else {
    require(node.others.empty(), "has too many inputs");
  }
  if (node.op == Op::kChannelSelect) {
    require(is_valid_selection(node.selection, input_channels), "selects impossible channels");
    node.channels = std::ssize(node.selection);
  }
  const bool activates = node.has_weights() || node.op == Op::kPointwise;
  require(activates || node.activation == Activation::kNone, "cannot have an activation");
  require(node.has_weights() || !node.norm, "cannot have a batch norm");
  require(node.leak >= 0 && node.leak <= 1, "has an impossible slope");
  require(node.channels >= 1 && node.channels <= kMaxChannels, "has an impossible channel count");
  require(node.groups >= 1 && input_channels % node.groups == 0 && node.channels % node.groups == 0,
          "has groups that do not divide its channels");
  if (node.residual != kNoNode) {
    require(activates && !is_curved(node.activation) &&
                (*this)[node.residual].channels == node.channels,
            "adds a layer that does not match it");
  }
  nodes_.push_back(std::move(node));
  return output();
}

int64_t Graph::fan_in(NodeId id) const {
  const Node& node = (*this)[id];
  return (*this)[node.input].channels / node.groups * node.window.area();
}

std::vector<int64_t> Graph::weight_shape(NodeId id) const {
  const Node& node = (*this)[id];
  const int64_t inputs = (*this)[node.input].channels / node.groups;
  if (node.op == Op::kLinear) return {node.channels, inputs};
  return {node.channels, inputs, node.window.height.size, node.window.width.size};
}

bool Graph::is_depthwise(NodeId id) const {
  const Node& node = (*this)[id];
  return node.groups > 1 && node.groups == node.channels &&
         node.groups == (*this)[node.input].channels;
}

std::vector<NodeId> Graph::last_read_by(NodeId id) const {
  std::vector<NodeId> inputs = (*this)[id].inputs();
  std::erase_if(inputs, [&](NodeId input) {
    return std::any_of(nodes_.begin() + id + 1, nodes_.end(), [&](const Node& later) {
      return later.input == input || later.residual == input ||
             std::ranges::find(later.others, input) != later.others.end();
    });
  });
  return inputs;
}

int64_t Graph::parameter_count() const {
  int64_t count = 0;
  for (NodeId id = 0; id < size(); ++id) {
    const Node& node = (*this)[id];
    if (node.has_weights()) count += node.channels * (fan_in(id) + (node.norm ? 2 : 1));
  }
  return count;
}

}  // namespace qat
