#include "core/graph/graph.h"

#include <algorithm>
#include <utility>

#include "core/base/error.h"

namespace qat {
namespace {

constexpr int64_t kMaxChannels = 1 << 20;
constexpr int64_t kMaxWindow = 1 << 8;

bool is_valid(const Window& window) {
  return window.size >= 1 && window.size <= kMaxWindow && window.stride >= 1 &&
         window.stride <= kMaxWindow && window.padding >= 0 && window.padding < window.size;
}

}  // namespace

Graph::Graph() { nodes_.push_back({.op = Op::kInput, .name = "input", .channels = 3}); }

NodeId Graph::add(Node node) {
  const auto require = [&](bool condition, const char* problem) {
    if (!condition) throw InputError("layer '{}' {}", node.name, problem);
  };
  const auto exists = [&](NodeId id) { return id >= 0 && id < size(); };
  require(node.op != Op::kInput, "is a second input");
  require(exists(node.input), "reads a layer that does not come before it");
  require(std::ranges::find(nodes_, node.name, &Node::name) == nodes_.end(), "is defined twice");
  require(is_valid(node.window), "has an impossible window");
  const int64_t input_channels = (*this)[node.input].channels;
  if (!node.has_weights()) node.channels = input_channels;
  require(node.channels >= 1 && node.channels <= kMaxChannels, "has an impossible channel count");
  require(node.groups >= 1 && input_channels % node.groups == 0 && node.channels % node.groups == 0,
          "has groups that do not divide its channels");
  if (node.residual != kNoNode) {
    require(node.has_weights() && exists(node.residual) &&
                (*this)[node.residual].channels == node.channels,
            "adds a layer that does not match it");
  }
  nodes_.push_back(std::move(node));
  return output();
}

int64_t Graph::fan_in(NodeId id) const {
  const Node& node = (*this)[id];
  return (*this)[node.input].channels / node.groups * node.window.size * node.window.size;
}

std::vector<int64_t> Graph::weight_shape(NodeId id) const {
  const Node& node = (*this)[id];
  const int64_t inputs = (*this)[node.input].channels / node.groups;
  if (node.op == Op::kLinear) return {node.channels, inputs};
  return {node.channels, inputs, node.window.size, node.window.size};
}

bool Graph::is_depthwise(NodeId id) const {
  const Node& node = (*this)[id];
  return node.groups > 1 && node.groups == node.channels &&
         node.groups == (*this)[node.input].channels;
}

std::vector<NodeId> Graph::last_read_by(NodeId id) const {
  std::vector<NodeId> inputs = {(*this)[id].input, (*this)[id].residual};
  std::erase_if(inputs, [&](NodeId input) {
    return input == kNoNode ||
           std::any_of(nodes_.begin() + id + 1, nodes_.end(), [&](const Node& later) {
             return later.input == input || later.residual == input;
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
