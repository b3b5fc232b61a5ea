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

void add_conv_relu6(Graph& graph, const std::string& prefix, int64_t channels, int64_t size,
                    int64_t stride, int64_t groups = 1) {
  append(graph, prefix + ".0",
         conv_norm({prefix + ".1"}, channels, size, stride, Activation::kRelu6, groups));
}

void add_inverted_residual(Graph& graph, const std::string& prefix, const Stage& stage,
                           int64_t stride) {
  const NodeId input = graph.output();
  const int64_t hidden = graph.channels(input) * stage.expansion;
  int index = 0;
  const auto next_name = [&] { return fmt::format("{}.conv.{}", prefix, index++); };

  if (stage.expansion != 1) add_conv_relu6(graph, next_name(), hidden, 1, 1);
  add_conv_relu6(graph, next_name(), hidden, 3, stride, hidden);
  const std::string name = next_name();
  const bool adds = stride == 1 && graph.channels(input) == stage.channels;
  append(graph, name, conv_norm({next_name()}, stage.channels, 1, 1, Activation::kNone),
         adds ? input : kNoNode);
}

}  // namespace

Graph mobilenet_v2(const ModelShape& shape) {
  Graph graph(shape.image);
  int feature = 0;
  const auto next_name = [&] { return fmt::format("features.{}", feature++); };
  const auto widened = [&](int64_t channels) {
    return rounded_width(static_cast<double>(channels) * shape.width);
  };
  add_conv_relu6(graph, next_name(), widened(32), 3, shape.small_stem ? 1 : 2);
  for (Stage stage : kStages) {
    stage.channels = widened(stage.channels);
    for (int block = 0; block < stage.blocks; ++block) {
      add_inverted_residual(graph, next_name(), stage, block == 0 ? stage.stride : 1);
    }
  }
  add_conv_relu6(graph, next_name(), std::max<int64_t>(widened(1280), 1280), 1, 1);
  append(graph, "avgpool", op::GlobalAveragePool());
  append(graph, "classifier.1",
         op::Linear{
             {.channels = shape.classes, .input_dropout = 0.2, .init = WeightInit::kSmallNormal}});
  return graph;
}

}  // namespace qat
