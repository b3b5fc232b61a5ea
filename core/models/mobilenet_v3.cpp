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

op::Conv conv_unit(const std::string& prefix, int64_t channels, int64_t size, int64_t stride,
                   Activation activation, int64_t groups = 1) {
  return conv_norm({.name = prefix + ".1", .eps = 1e-3, .momentum = 0.01}, channels, size, stride,
                   activation, groups);
}

void add_squeeze_and_excite(Graph& graph, const std::string& prefix) {
  const NodeId input = graph.output();
  const int64_t channels = graph.channels(input);
  const int64_t quarter = channels / 4;
  append(graph, prefix + ".avgpool", op::GlobalAveragePool());
  append(
      graph, prefix + ".fc1",
      op::Conv{.weights = {rounded_width(static_cast<double>(quarter))}, .nonlinearity = {kRelu}});
  const NodeId gate = append(graph, prefix + ".fc2",
                             op::Conv{.weights = {channels}, .nonlinearity = {kHardSigmoid}});
  graph.add({prefix + ".scale", {input, gate}, op::Multiply()});
}

void add_block(Graph& graph, const std::string& prefix, const Block& block) {
  const NodeId input = graph.output();
  const int64_t input_channels = graph.channels(input);
  int index = 0;
  const auto next_name = [&] { return fmt::format("{}.block.{}", prefix, index++); };

  if (block.hidden != input_channels) {
    const std::string expansion = next_name();
    append(graph, expansion + ".0", conv_unit(expansion, block.hidden, 1, 1, block.activation));
  }
  const std::string depthwise = next_name();
  append(
      graph, depthwise + ".0",
      conv_unit(depthwise, block.hidden, block.size, block.stride, block.activation, block.hidden));
  if (block.excites) add_squeeze_and_excite(graph, next_name());
  const std::string projection = next_name();
  const bool adds = block.stride == 1 && input_channels == block.channels;
  append(graph, projection + ".0", conv_unit(projection, block.channels, 1, 1, kNone),
         adds ? input : kNoNode);
}

Graph mobilenet_v3(const ModelShape& shape, std::span<const Block> blocks, int64_t head_width) {
  Graph graph(shape.image);
  int feature = 0;
  const auto next_name = [&] { return fmt::format("features.{}", feature++); };
  const auto widened = [&](int64_t channels) {
    return rounded_width(static_cast<double>(channels) * shape.width);
  };
  const std::string stem = next_name();
  append(graph, stem + ".0", conv_unit(stem, widened(16), 3, shape.small_stem ? 1 : 2, kHardSwish));
  for (Block block : blocks) {
    block.hidden = widened(block.hidden);
    block.channels = widened(block.channels);
    add_block(graph, next_name(), block);
  }
  const std::string last = next_name();
  append(graph, last + ".0", conv_unit(last, 6 * graph.channels(graph.output()), 1, 1, kHardSwish));
  append(graph, "avgpool", op::GlobalAveragePool());
  append(graph, "classifier.0",
         op::Linear{{.channels = widened(head_width), .init = WeightInit::kSmallNormal},
                    {kHardSwish}});
  append(graph, "classifier.3",
         op::Linear{
             {.channels = shape.classes, .input_dropout = 0.2, .init = WeightInit::kSmallNormal}});
  return graph;
}

}  // namespace

Graph mobilenet_v3_large(const ModelShape& shape) { return mobilenet_v3(shape, kLarge, 1280); }
Graph mobilenet_v3_small(const ModelShape& shape) { return mobilenet_v3(shape, kSmall, 1024); }

}  // namespace qat
