#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/graph/activation.h"

namespace qat {

// A node's position in its graph. Each node has one output, which goes by the same number.
using NodeId = int;
inline constexpr NodeId kNoNode = -1;

enum class Op : uint8_t {
  kInput,
  kConv,
  kLinear,  // Of a 1x1 map.
  kMaxPool,
  kGlobalAveragePool,
  kAveragePool,
  kPointwise,  // activation(input + residual), where no convolution can take these on.
  kMultiply,   // By others[0], whose maps may be 1x1 and which may have a single channel.
  kConcat,     // The channels of input, then those of others.
  kChannelSelect,
};

// How a node's weights start when nothing is loaded.
enum class WeightInit : uint8_t { kKaimingFanOut, kSmallNormal, kUniformFanIn };

struct Axis {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t padding_before = 0;
  int64_t padding_after = 0;
  int64_t dilation = 1;

  bool operator==(const Axis&) const = default;
};

struct Window {
  Axis height;
  Axis width;
  bool ceil_mode = false;       // Pooling only, as in PyTorch.
  bool counts_padding = false;  // Average pooling only. Uneven padding requires it.

  [[nodiscard]] int64_t area() const { return height.size * width.size; }
  bool operator==(const Window&) const = default;
};

constexpr Window square_window(int64_t size, int64_t stride = 1, int64_t padding = 0) {
  const Axis axis = {size, stride, padding, padding};
  return {axis, axis};
}

struct BatchNorm {
  std::string name;
  double eps = 1e-5;
  double momentum = 0.1;
};

// A convolution or linear node is the whole unit that one fused operator computes:
//   activation(norm(conv(input)) + residual)
// Without a norm it has a bias. Only these and pointwise nodes have an activation or a residual,
// and a node with a residual has no curved activation.
struct Node {
  Op op = Op::kInput;
  std::string name;  // The prefix of its parameters, as in torchvision.
  NodeId input = kNoNode;
  int64_t channels = 0;  // Of its output.
  Window window;
  int64_t groups = 1;
  std::optional<BatchNorm> norm;
  NodeId residual = kNoNode;
  Activation activation = Activation::kNone;
  double input_dropout = 0;
  WeightInit init = WeightInit::kKaimingFanOut;
  double leak = 0;  // Leaky ReLU's slope below zero.
  std::vector<NodeId> others;
  std::vector<int64_t> selection;  // The input channel behind each output channel. None repeats.

  // Every node that it reads.
  [[nodiscard]] std::vector<NodeId> inputs() const;
  // Its output holds only values of its input, and so lies on the same grid.
  [[nodiscard]] bool only_moves_values() const {
    return op == Op::kMaxPool || op == Op::kChannelSelect;
  }
  [[nodiscard]] bool has_weights() const { return op == Op::kConv || op == Op::kLinear; }
};

// A classifier: node 0 is the RGB image, every node comes after its inputs, and all lead to the
// last node, which gives the logits. It holds no tensors and fits any image size.
class Graph {
 public:
  Graph();

  // Nodes without weights take their channel count from their inputs. Throws InputError if the node
  // does not fit the graph, since graphs also come from files.
  NodeId add(Node node);

  [[nodiscard]] const Node& operator[](NodeId id) const { return nodes_[static_cast<size_t>(id)]; }
  [[nodiscard]] NodeId size() const { return static_cast<NodeId>(nodes_.size()); }
  [[nodiscard]] NodeId output() const { return size() - 1; }
  [[nodiscard]] int64_t classes() const { return nodes_.back().channels; }

  // The number of weights behind each output channel.
  [[nodiscard]] int64_t fan_in(NodeId id) const;
  // As in PyTorch: OIHW for a convolution, OI for a linear node.
  [[nodiscard]] std::vector<int64_t> weight_shape(NodeId id) const;
  [[nodiscard]] bool is_depthwise(NodeId id) const;
  [[nodiscard]] int64_t parameter_count() const;
  // The inputs of `id` that no later node reads.
  [[nodiscard]] std::vector<NodeId> last_read_by(NodeId id) const;

 private:
  std::vector<Node> nodes_;
};

}  // namespace qat
