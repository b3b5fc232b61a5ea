// He et al., "Deep Residual Learning for Image Recognition" (2015), with a bottleneck's stride on
// its 3x3 convolution, as in torchvision.

#include <fmt/format.h>

#include "core/models/architectures.h"

namespace qat {
namespace {

void add_block(Graph& graph, const std::string& prefix, ResidualBlock block, int64_t width,
               int64_t stride) {
  const NodeId input = graph.output();
  const int64_t channels = block == ResidualBlock::kBottleneck ? 4 * width : width;
  NodeId shortcut = input;
  if (stride != 1 || graph[input].channels != channels) {
    shortcut = graph.add(conv_norm(prefix + ".downsample.0", prefix + ".downsample.1", input,
                                   channels, 1, stride, Activation::kNone));
  }

  int index = 0;
  const auto conv = [&](NodeId from, int64_t to_channels, int64_t size, int64_t conv_stride) {
    ++index;
    return conv_norm(fmt::format("{}.conv{}", prefix, index), fmt::format("{}.bn{}", prefix, index),
                     from, to_channels, size, conv_stride, Activation::kRelu);
  };
  NodeId branch = input;
  if (block == ResidualBlock::kBottleneck) branch = graph.add(conv(branch, width, 1, 1));
  branch = graph.add(conv(branch, width, 3, stride));
  Node last = conv(branch, channels, block == ResidualBlock::kBottleneck ? 1 : 3, 1);
  last.residual = shortcut;
  graph.add(last);
}

}  // namespace

Graph resnet(const ModelShape& shape, ResidualBlock block, const std::array<int, 4>& depths) {
  Graph graph;
  if (shape.small_stem) {
    graph.add(conv_norm("conv1", "bn1", 0, 64, 3, 1, Activation::kRelu));
  } else {
    graph.add(conv_norm("conv1", "bn1", 0, 64, 7, 2, Activation::kRelu));
    graph.add({.op = Op::kMaxPool,
               .name = "maxpool",
               .input = graph.output(),
               .window = {.size = 3, .stride = 2, .padding = 1}});
  }
  for (size_t stage = 0; stage < depths.size(); ++stage) {
    for (int index = 0; index < depths[stage]; ++index) {
      add_block(graph, fmt::format("layer{}.{}", stage + 1, index), block, int64_t{64} << stage,
                stage > 0 && index == 0 ? 2 : 1);
    }
  }
  graph.add({.op = Op::kGlobalAveragePool, .name = "avgpool", .input = graph.output()});
  graph.add({.op = Op::kLinear,
             .name = "fc",
             .input = graph.output(),
             .channels = shape.classes,
             .init = WeightInit::kUniformFanIn});
  return graph;
}

}  // namespace qat
