// Dosovitskiy et al., "An Image is Worth 16x16 Words" (2021), with the distillation token of DeiT
// (Touvron et al., 2021) and the layer scale of DINOv2 (Oquab et al., 2024), under timm's names.
#include <fmt/format.h>

#include <cmath>

#include "core/models/layer_normed_blocks.h"

namespace qat {
namespace {

void add_encoder_block(Graph& graph, const ModelShape& shape, const VitLayout& layout,
                       int64_t index) {
  const auto name = [&](std::string_view part) { return fmt::format("blocks.{}.{}", index, part); };
  const auto linear = [&](int64_t factor, Activation activation = Activation::kNone) {
    return op::TokenLinear{drawn_as_in_timm(factor * layout.channels), {activation}};
  };
  const auto begin_branch = [&](const std::string& number) {
    BranchEnd end = {graph.output(), layout.scales_layers ? name("ls" + number) : "", 1e-5,
                     name("drop_path" + number), drop_probability(shape, index, layout.depth)};
    append(graph, name("norm" + number), asked_norm(shape));
    return end;
  };

  const BranchEnd after_attention = begin_branch("1");
  const int64_t head_channels = layout.channels / layout.heads;
  append(graph, name("attn.qkv"), linear(3));
  append(graph, name("attn"), op::Attention{layout.heads, 1 / std::sqrt(head_channels)});
  end_branch(graph, name("attn.proj"), linear(1), after_attention);

  const BranchEnd after_perceptron = begin_branch("2");
  append(graph, name("mlp.fc1"), linear(4, Activation::kErfGelu));
  end_branch(graph, name("mlp.fc2"), linear(1), after_perceptron);
}

// The two heads of a distilled model are one here, which reads both tokens.
void add_features(Graph& graph, const ModelShape& shape, SecondFeature second) {
  const bool reads_patches = second == SecondFeature::kMeanOfPatches;
  // The norm's range then need not cover the tokens that nothing reads.
  if (!reads_patches) {
    append(graph, "pool", op::TokenSelect{0, second == SecondFeature::kNothing ? 1 : 2});
  }
  const NodeId tokens = append(graph, "norm", asked_norm(shape));
  if (second == SecondFeature::kNothing) return;
  const NodeId first = append(graph, "pool_class", op::TokenSelect{0, 1});
  graph.add({"pool_others", {tokens}, op::TokenSelect{1, op::TokenSelect::kTheRest}});
  if (reads_patches) append(graph, "pool_mean", op::GlobalAveragePool());
  graph.add({"features", {first, graph.output()}, op::Concat()});
}

}  // namespace

Graph vision_transformer(const ModelShape& shape, const VitLayout& layout) {
  Graph graph(shape.image);
  append_patches(graph, "patch_embed.proj",
                 {.channels = layout.channels, .init = WeightInit::kUniformFanIn}, layout.patch);
  if (layout.second == SecondFeature::kDistillationToken) {
    append(graph, "dist_token", op::ClassTokens());
  }
  append(graph, "cls_token", op::ClassTokens());
  append(graph, "pos_embed", op::Positions());
  for (int64_t index = 0; index < layout.depth; ++index) {
    add_encoder_block(graph, shape, layout, index);
  }
  add_features(graph, shape, layout.second);
  append(graph, "head", op::Linear{drawn_as_in_timm(shape.classes)});
  return graph;
}

}  // namespace qat
