#include "core/io/tensor_files/transformer_names.h"

#include <map>
#include <regex>
#include <utility>
#include <vector>

namespace qat {
namespace {

constexpr size_t kLongestKnownName = 200;

// Each is made in turn.
using Replacements = std::vector<std::pair<std::regex, std::string>>;

Replacements compiled(std::initializer_list<std::pair<const char*, const char*>> rules) {
  Replacements result;
  for (const auto& [pattern, replacement] : rules)
    result.emplace_back(std::regex(pattern), replacement);
  return result;
}

// The library's fifth version has shorter names in memory than in the files that it saves.
Replacements from_transformers_vit() {
  return compiled({{R"(^embeddings\.(cls|mask)_token$)", "$1_token"},
                   {R"(^embeddings\.distillation_token$)", "dist_token"},
                   {R"(^embeddings\.position_embeddings$)", "pos_embed"},
                   {R"(^embeddings\.patch_embeddings\.projection\.)", "patch_embed.proj."},
                   {R"(^(encoder\.layer|layers)\.)", "blocks."},
                   {R"(\.layernorm_before\.)", ".norm1."},
                   {R"(\.layernorm_after\.)", ".norm2."},
                   {R"(\.attention\.(attention\.query|q_proj)\.)", ".attn.query."},
                   {R"(\.attention\.(attention\.key|k_proj)\.)", ".attn.key."},
                   {R"(\.attention\.(attention\.value|v_proj)\.)", ".attn.value."},
                   {R"(\.attention\.(output\.dense|o_proj)\.)", ".attn.proj."},
                   {R"(\.intermediate\.dense\.)", ".mlp.fc1."},
                   {R"(\.output\.dense\.)", ".mlp.fc2."},
                   {R"(\.layer_scale([12])\.lambda1$)", ".ls$1.gamma"},
                   {R"(^layernorm\.)", "norm."}});
}

Replacements from_transformers_convnext() {
  return compiled({{R"(^embeddings\.patch_embeddings\.)", "stem.0."},
                   {R"(^embeddings\.layernorm\.)", "stem.1."},
                   {R"(^encoder\.stages\.)", "stages."},
                   {R"(\.downsampling_layer\.)", ".downsample."},
                   {R"(\.layers\.)", ".blocks."},
                   {R"(\.dwconv\.)", ".conv_dw."},
                   {R"(\.layernorm\.)", ".norm."},
                   {R"(\.pwconv([12])\.)", ".mlp.fc$1."},
                   {R"(\.layer_scale_parameter$)", ".gamma"},
                   {R"(^layernorm\.)", "head.norm."}});
}

Replacements from_torchvision_vit() {
  return compiled({{"^class_token$", "cls_token"},
                   {R"(^conv_proj\.)", "patch_embed.proj."},
                   {R"(^encoder\.pos_embedding$)", "pos_embed"},
                   {R"(^encoder\.layers\.encoder_layer_)", "blocks."},
                   {R"(\.ln_([12])\.)", ".norm$1."},
                   {R"(\.self_attention\.in_proj_)", ".attn.qkv."},
                   {R"(\.self_attention\.out_proj\.)", ".attn.proj."},
                   {R"(\.mlp\.(0|linear_1)\.)", ".mlp.fc1."},
                   {R"(\.mlp\.(3|linear_2)\.)", ".mlp.fc2."},
                   {R"(^encoder\.ln\.)", "norm."},
                   {R"(^heads\.head\.)", "head."}});
}

Replacements from_torchvision_convnext() {
  return compiled({{R"(^features\.0\.)", "stem."},
                   {R"(^features\.1\.)", "stages.0.blocks."},
                   {R"(^features\.2\.)", "stages.1.downsample."},
                   {R"(^features\.3\.)", "stages.1.blocks."},
                   {R"(^features\.4\.)", "stages.2.downsample."},
                   {R"(^features\.5\.)", "stages.2.blocks."},
                   {R"(^features\.6\.)", "stages.3.downsample."},
                   {R"(^features\.7\.)", "stages.3.blocks."},
                   {R"(\.block\.0\.)", ".conv_dw."},
                   {R"(\.block\.2\.)", ".norm."},
                   {R"(\.block\.3\.)", ".mlp.fc1."},
                   {R"(\.block\.5\.)", ".mlp.fc2."},
                   {R"(\.layer_scale$)", ".gamma"},
                   {R"(^classifier\.0\.)", "head.norm."},
                   {R"(^classifier\.2\.)", "head.fc."}});
}

}  // namespace

TransformerNames transformer_names_of(const std::set<std::string>& modules) {
  using enum TransformerNames;
  if (modules.contains("embeddings.patch_embeddings.projection")) return kTransformersVit;
  if (modules.contains("encoder.stages.0.layers.0.dwconv")) return kTransformersConvNext;
  if (modules.contains("encoder.layers.encoder_layer_0.ln_1")) return kTorchvisionVit;
  const bool has_perceptron = modules.contains("features.1.0.block.5");
  return has_perceptron && modules.contains("features.0.1") ? kTorchvisionConvNext : kNone;
}

std::string as_in_timm(std::string name, TransformerNames names) {
  using enum TransformerNames;
  if (names == kNone || name.size() > kLongestKnownName) return name;
  static const std::map<TransformerNames, Replacements> all = {
      {kTransformersVit, from_transformers_vit()},
      {kTransformersConvNext, from_transformers_convnext()},
      {kTorchvisionVit, from_torchvision_vit()},
      {kTorchvisionConvNext, from_torchvision_convnext()}};
  for (const auto& [pattern, replacement] : all.at(names)) {
    name = std::regex_replace(name, pattern, replacement);
  }
  return name;
}

}  // namespace qat
