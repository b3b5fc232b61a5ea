// Howard et al., "Searching for MobileNetV3" (2019), with torchvision's widths for
// squeeze-and-excite.

#include <fmt/format.h>

#include <span>

#include "core/models/architectures.h"

namespace qat {
namespace {

using enum Activation;

struct Block {
  int64_t size;
  int64_t hidden;
  int64_t channels;
  bool excites;
  Activation activation;
  int64_t stride;
};

constexpr auto kLarge = std::to_array<Block>({{3, 16, 16, false, kRelu, 1},
                                              {3, 64, 24, false, kRelu, 2},
                                              {3, 72, 24, false, kRelu, 1},
                                              {5, 72, 40, true, kRelu, 2},
                                              {5, 120, 40, true, kRelu, 1},
                                              {5, 120, 40, true, kRelu, 1},
                                              {3, 240, 80, false, kHardSwish, 2},
                                              {3, 200, 80, false, kHardSwish, 1},
                                              {3, 184, 80, false, kHardSwish, 1},
                                              {3, 184, 80, false, kHardSwish, 1},
                                              {3, 480, 112, true, kHardSwish, 1},
                                              {3, 672, 112, true, kHardSwish, 1},
                                              {5, 672, 160, true, kHardSwish, 2},
                                              {5, 960, 160, true, kHardSwish, 1},
                                              {5, 960, 160, true, kHardSwish, 1}});

constexpr auto kSmall = std::to_array<Block>({{3, 16, 16, true, kRelu, 2},
                                              {3, 72, 24, false, kRelu, 2},
                                              {3, 88, 24, false, kRelu, 1},
                                              {5, 96, 40, true, kHardSwish, 2},
                                              {5, 240, 40, true, kHardSwish, 1},
                                              {5, 240, 40, true, kHardSwish, 1},
                                              {5, 120, 48, true, kHardSwish, 1},
                                              {5, 144, 48, true, kHardSwish, 1},
                                              {5, 288, 96, true, kHardSwish, 2},
                                              {5, 576, 96, true, kHardSwish, 1},
                                              {5, 576, 96, true, kHardSwish, 1}});

Node conv_unit(const Graph& graph, const std::string& prefix, int64_t channels, int64_t size,
               int64_t stride, Activation activation) {
  Node node = conv_norm(prefix + ".0", {}, graph.output(), channels, size, stride, activation);
  node.norm = {.name = prefix + ".1", .eps = 1e-3, .momentum = 0.01};
  return node;
}

void add_squeeze_and_excite(Graph& graph, const std::string& prefix) {
  const NodeId input = graph.output();
  const int64_t channels = graph[input].channels;
  const int64_t quarter = channels / 4;
  graph.add({.op = Op::kGlobalAveragePool, .name = prefix + ".avgpool", .input = input});
  graph.add({.op = Op::kConv,
             .name = prefix + ".fc1",
             .input = graph.output(),
             .channels = rounded_width(static_cast<double>(quarter)),
             .activation = kRelu});
  graph.add({.op = Op::kConv,
             .name = prefix + ".fc2",
             .input = graph.output(),
             .channels = channels,
             .activation = kHardSigmoid});
  graph.add(
      {.op = Op::kMultiply, .name = prefix + ".scale", .input = input, .others = {graph.output()}});
}

void add_block(Graph& graph, const std::string& prefix, const Block& block) {
  const NodeId input = graph.output();
  const int64_t input_channels = graph[input].channels;
  int index = 0;
  const auto next_name = [&] { return fmt::format("{}.block.{}", prefix, index++); };

  if (block.hidden != input_channels) {
    graph.add(conv_unit(graph, next_name(), block.hidden, 1, 1, block.activation));
  }
  Node depthwise =
      conv_unit(graph, next_name(), block.hidden, block.size, block.stride, block.activation);
  depthwise.groups = block.hidden;
  graph.add(depthwise);
  if (block.excites) add_squeeze_and_excite(graph, next_name());
  Node projection = conv_unit(graph, next_name(), block.channels, 1, 1, kNone);
  if (block.stride == 1 && input_channels == block.channels) projection.residual = input;
  graph.add(projection);
}

Graph mobilenet_v3(const ModelShape& shape, std::span<const Block> blocks, int64_t head_width) {
  Graph graph;
  int feature = 0;
  const auto next_name = [&] { return fmt::format("features.{}", feature++); };
  const auto widened = [&](int64_t channels) {
    return rounded_width(static_cast<double>(channels) * shape.width);
  };
  graph.add(conv_unit(graph, next_name(), widened(16), 3, shape.small_stem ? 1 : 2, kHardSwish));
  for (Block block : blocks) {
    block.hidden = widened(block.hidden);
    block.channels = widened(block.channels);
    add_block(graph, next_name(), block);
  }
  graph.add(conv_unit(graph, next_name(), 6 * graph[graph.output()].channels, 1, 1, kHardSwish));
  graph.add({.op = Op::kGlobalAveragePool, .name = "avgpool", .input = graph.output()});
  graph.add({.op = Op::kLinear,
             .name = "classifier.0",
             .input = graph.output(),
             .channels = widened(head_width),
             .activation = kHardSwish,
             .init = WeightInit::kSmallNormal});
  graph.add({.op = Op::kLinear,
             .name = "classifier.3",
             .input = graph.output(),
             .channels = shape.classes,
             .input_dropout = 0.2,
             .init = WeightInit::kSmallNormal});
  return graph;
}

}  // namespace

Graph mobilenet_v3_large(const ModelShape& shape) { return mobilenet_v3(shape, kLarge, 1280); }
Graph mobilenet_v3_small(const ModelShape& shape) { return mobilenet_v3(shape, kSmall, 1024); }

}  // namespace qat
