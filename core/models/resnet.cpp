// He et al., "Deep Residual Learning for Image Recognition" (2015), with a bottleneck's stride on
// its 3x3 convolution, as in torchvision. ResNeXt (Xie et al., 2017) gives that one groups.

#include <fmt/format.h>

#include "core/models/architectures.h"

namespace qat {
namespace {

void add_block(Graph& graph, const std::string& prefix, const ResNetLayout& layout, int64_t width,
               int64_t stride) {
  const ResidualBlock block = layout.block;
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
  const int64_t hidden = width * layout.group_width / 64 * layout.groups;
  if (block == ResidualBlock::kBottleneck) branch = graph.add(conv(branch, hidden, 1, 1));
  Node spatial = conv(branch, hidden, 3, stride);
  spatial.groups = layout.groups;
  branch = graph.add(spatial);
  Node last = conv(branch, channels, block == ResidualBlock::kBottleneck ? 1 : 3, 1);
  last.residual = shortcut;
  graph.add(last);
}

}  // namespace

Graph resnet(const ModelShape& shape, const ResNetLayout& layout) {
  Graph graph;
  if (shape.small_stem) {
    graph.add(conv_norm("conv1", "bn1", 0, 64, 3, 1, Activation::kRelu));
  } else {
    graph.add(conv_norm("conv1", "bn1", 0, 64, 7, 2, Activation::kRelu));
    graph.add({.op = Op::kMaxPool,
               .name = "maxpool",
               .input = graph.output(),
               .window = square_window(3, 2, 1)});
  }
  for (size_t stage = 0; stage < layout.depths.size(); ++stage) {
    for (int index = 0; index < layout.depths[stage]; ++index) {
      add_block(graph, fmt::format("layer{}.{}", stage + 1, index), layout, int64_t{64} << stage,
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
