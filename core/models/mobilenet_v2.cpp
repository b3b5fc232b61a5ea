// Sandler et al., "MobileNetV2: Inverted Residuals and Linear Bottlenecks" (2018).

#include <fmt/format.h>

#include "core/models/architectures.h"

namespace qat {
namespace {

struct Stage {
  int64_t expansion;
  int64_t channels;
  int blocks;
  int64_t stride;
};

constexpr std::array<Stage, 7> kStages = {{{1, 16, 1, 1},
                                           {6, 24, 2, 2},
                                           {6, 32, 3, 2},
                                           {6, 64, 4, 2},
                                           {6, 96, 3, 1},
                                           {6, 160, 3, 2},
                                           {6, 320, 1, 1}}};

Node conv_relu6(const std::string& prefix, NodeId input, int64_t channels, int64_t size,
                int64_t stride) {
  return conv_norm(prefix + ".0", prefix + ".1", input, channels, size, stride, Activation::kRelu6);
}

NodeId add_inverted_residual(Graph& graph, const std::string& prefix, const Stage& stage,
                             int64_t stride) {
  const NodeId input = graph.output();
  const int64_t input_channels = graph[input].channels;
  const int64_t hidden = input_channels * stage.expansion;
  int index = 0;
  const auto next_name = [&] { return fmt::format("{}.conv.{}", prefix, index++); };

  if (stage.expansion != 1) graph.add(conv_relu6(next_name(), input, hidden, 1, 1));
  Node depthwise = conv_relu6(next_name(), graph.output(), hidden, 3, stride);
  depthwise.groups = hidden;
  graph.add(depthwise);

  const std::string name = next_name();
  Node projection =
      conv_norm(name, next_name(), graph.output(), stage.channels, 1, 1, Activation::kNone);
  if (stride == 1 && input_channels == stage.channels) projection.residual = input;
  return graph.add(projection);
}

}  // namespace

Graph mobilenet_v2(const ModelShape& shape) {
  Graph graph;
  int feature = 0;
  const auto next_name = [&] { return fmt::format("features.{}", feature++); };
  const auto widened = [&](int64_t channels) {
    return rounded_width(static_cast<double>(channels) * shape.width);
  };
  graph.add(conv_relu6(next_name(), 0, widened(32), 3, shape.small_stem ? 1 : 2));
  for (Stage stage : kStages) {
    stage.channels = widened(stage.channels);
    for (int block = 0; block < stage.blocks; ++block) {
      add_inverted_residual(graph, next_name(), stage, block == 0 ? stage.stride : 1);
    }
  }
  graph.add(conv_relu6(next_name(), graph.output(), std::max<int64_t>(widened(1280), 1280), 1, 1));
  graph.add({.op = Op::kGlobalAveragePool, .name = "avgpool", .input = graph.output()});
  graph.add({.op = Op::kLinear,
             .name = "classifier.1",
             .input = graph.output(),
             .channels = shape.classes,
             .input_dropout = 0.2,
             .init = WeightInit::kSmallNormal});
  return graph;
}

}  // namespace qat
