// Liu et al., "A ConvNet for the 2020s" (2022), under timm's names.
#include <fmt/format.h>

#include <numeric>

#include "core/models/layer_normed_blocks.h"

namespace qat {
namespace {

void add_convnext_block(Graph& graph, const std::string& name, bool convolves_pixels, double drop) {
  const NodeId stream = graph.output();
  const int64_t channels = graph.channels(stream);
  const auto product = [&](int64_t outputs, Activation activation) -> Op {
    const Weights weights = drawn_as_in_timm(outputs);
    if (convolves_pixels) return op::Conv{.weights = weights, .nonlinearity = {activation}};
    return op::TokenLinear{weights, {activation}};
  };
  append(graph, name + ".conv_dw",
         op::Conv{drawn_as_in_timm(channels), square_window(7, 1, 3), channels});
  append(graph, name + ".norm", op::LayerNorm{kTimmNormEps});
  append(graph, name + ".mlp.fc1", product(4 * channels, Activation::kErfGelu));
  end_branch(graph, name + ".mlp.fc2", product(channels, Activation::kNone),
             {stream, name, 1e-6, name + ".drop_path", drop});
}

}  // namespace

Graph convnext(const ModelShape& shape, const ConvNextLayout& layout) {
  Graph graph(shape.image);
  append_patches(graph, "stem.0", drawn_as_in_timm(layout.channels[0]), 4);
  append(graph, "stem.1", op::LayerNorm{kTimmNormEps});
  const int64_t blocks = std::reduce(layout.depths.begin(), layout.depths.end());
  int64_t blocks_before = 0;
  for (size_t stage = 0; stage < layout.depths.size(); ++stage) {
    const std::string name = fmt::format("stages.{}", stage);
    if (stage > 0) {
      append(graph, name + ".downsample.0", op::LayerNorm{kTimmNormEps});
      append_patches(graph, name + ".downsample.1", drawn_as_in_timm(layout.channels[stage]), 2);
    }
    for (int64_t index = 0; index < layout.depths[stage]; ++index) {
      add_convnext_block(graph, fmt::format("{}.blocks.{}", name, index), layout.convolves_pixels,
                         drop_probability(shape, blocks_before++, blocks));
    }
  }
  append(graph, "head.global_pool", op::GlobalAveragePool());
  // In the transformers library, only this one follows the config.
  append(graph, "head.norm", asked_norm(shape));
  append(graph, "head.fc", op::Linear{drawn_as_in_timm(shape.classes)});
  return graph;
}

}  // namespace qat
