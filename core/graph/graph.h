#pragma once

#include <cstdint>
#include <ranges>
#include <set>
#include <string>
#include <vector>

#include "core/graph/node.h"

namespace qat {

// The nodes from `first` to `last`. Of earlier ones, they read only that just before them.
struct NodeRange {
  NodeId first = 0;
  NodeId last = 0;

  [[nodiscard]] auto ids() const { return std::views::iota(first, last + 1); }
  bool operator==(const NodeRange&) const = default;
};

// A classifier: node 0 is the image, every node comes after its inputs, and all lead to the
// last node, which gives the logits. It holds shapes, and no tensors.
class Graph {
 public:
  // Throws InputError if `input` is for other channels.
  explicit Graph(TensorShape image = {3}, op::Input input = {});

  // Throws Misfit if the node breaks its shape rule, and InputError for any other fault.
  NodeId add(Node node);

  [[nodiscard]] const Node& operator[](NodeId id) const { return entry(id).node; }
  [[nodiscard]] const op::Input& input() const { return std::get<op::Input>((*this)[0].op); }
  [[nodiscard]] NodeId size() const { return static_cast<NodeId>(entries_.size()); }
  [[nodiscard]] NodeId output() const { return size() - 1; }
  [[nodiscard]] NodeRange all() const { return {0, output()}; }
  [[nodiscard]] int64_t classes() const { return channels(output()); }

  // Of a node's output.
  [[nodiscard]] const TensorShape& shape(NodeId id) const { return entry(id).shape; }
  [[nodiscard]] int64_t channels(NodeId id) const { return shape(id).channels; }

  [[nodiscard]] const std::vector<Parameter>& parameters(NodeId id) const {
    return entry(id).parameters;
  }
  // The values that training learns, which running statistics are not.
  [[nodiscard]] int64_t parameter_count() const;

  // These are for a node with weights. Their shape is PyTorch's: OIHW, or OI.
  [[nodiscard]] const std::vector<int64_t>& weight_shape(NodeId id) const {
    return parameters(id).front().shape;
  }
  // The number of weights behind each output channel.
  [[nodiscard]] int64_t fan_in(NodeId id) const;
  [[nodiscard]] int64_t weight_count(NodeId id) const { return channels(id) * fan_in(id); }
  // For one image.
  [[nodiscard]] int64_t multiplications(NodeId id) const {
    return weight_count(id) * shape(id).pixels();
  }

  [[nodiscard]] bool is_depthwise(NodeId id) const;
  // The inputs of `id` that no later node reads.
  [[nodiscard]] std::vector<NodeId> last_read_by(NodeId id) const;

 private:
  struct Entry {
    Node node;
    TensorShape shape;
    std::vector<Parameter> parameters;
    NodeId last_reader = kNoNode;
  };

  [[nodiscard]] const Entry& entry(NodeId id) const { return entries_[static_cast<size_t>(id)]; }

  std::vector<Entry> entries_;
  std::set<std::string> names_;
};

int64_t element_count(const std::vector<int64_t>& shape);

}  // namespace qat
