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
  if (stride != 1 || graph.channels(input) != channels) {
    shortcut =
        append(graph, prefix + ".downsample.0",
               conv_norm({prefix + ".downsample.1"}, channels, 1, stride, Activation::kNone));
  }

  int index = 0;
  const auto conv = [&](std::vector<NodeId> inputs, int64_t outputs, int64_t size,
                        int64_t conv_stride = 1, int64_t groups = 1) {
    ++index;
    return graph.add({fmt::format("{}.conv{}", prefix, index), std::move(inputs),
                      conv_norm({fmt::format("{}.bn{}", prefix, index)}, outputs, size, conv_stride,
                                Activation::kRelu, groups)});
  };
  NodeId branch = input;
  const int64_t hidden = width * layout.group_width / 64 * layout.groups;
  if (block == ResidualBlock::kBottleneck) branch = conv({branch}, hidden, 1);
  branch = conv({branch}, hidden, 3, stride, layout.groups);
  conv({branch, shortcut}, channels, block == ResidualBlock::kBottleneck ? 1 : 3);
}

}  // namespace

Graph resnet(const ModelShape& shape, const ResNetLayout& layout) {
  Graph graph(shape.image);
  if (shape.small_stem) {
    append(graph, "conv1", conv_norm({"bn1"}, 64, 3, 1, Activation::kRelu));
  } else {
    append(graph, "conv1", conv_norm({"bn1"}, 64, 7, 2, Activation::kRelu));
    append(graph, "maxpool", op::MaxPool{square_window(3, 2, 1)});
  }
  for (size_t stage = 0; stage < layout.depths.size(); ++stage) {
    for (int index = 0; index < layout.depths[stage]; ++index) {
      add_block(graph, fmt::format("layer{}.{}", stage + 1, index), layout, int64_t{64} << stage,
                stage > 0 && index == 0 ? 2 : 1);
    }
  }
  append(graph, "avgpool", op::GlobalAveragePool());
  append(graph, "fc", op::Linear{{.channels = shape.classes, .init = WeightInit::kUniformFanIn}});
  return graph;
}

}  // namespace qat
