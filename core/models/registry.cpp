#include "core/models/registry.h"

#include <fmt/ranges.h>

#include <variant>

#include "core/base/error.h"
#include "core/models/architectures.h"

namespace qat {
namespace {

using BuildMobileNet = Graph (*)(const ModelShape&);

struct Architecture {
  std::string_view name;
  std::variant<BuildMobileNet, ResNetLayout, VitLayout, ConvNextLayout> layout;
};

using enum ResidualBlock;
using enum SecondFeature;

constexpr auto kArchitectures = std::to_array<Architecture>({
    {"mobilenet_v2", mobilenet_v2},
    {"mobilenet_v3_large", mobilenet_v3_large},
    {"mobilenet_v3_small", mobilenet_v3_small},
    {"resnet18", ResNetLayout{kBasic, {2, 2, 2, 2}}},
    {"resnet34", ResNetLayout{kBasic, {3, 4, 6, 3}}},
    {"resnet50", ResNetLayout{kBottleneck, {3, 4, 6, 3}}},
    {"resnet101", ResNetLayout{kBottleneck, {3, 4, 23, 3}}},
    {"resnext50_32x4d", ResNetLayout{kBottleneck, {3, 4, 6, 3}, 32, 4}},
    {"resnext101_32x8d", ResNetLayout{kBottleneck, {3, 4, 23, 3}, 32, 8}},
    {"resnext101_64x4d", ResNetLayout{kBottleneck, {3, 4, 23, 3}, 64, 4}},
    {"vit_tiny_patch16_224", VitLayout{192, 3, 12}},
    {"vit_small_patch16_224", VitLayout{384, 6, 12}},
    {"vit_small_patch32_224", VitLayout{384, 6, 12, 32}},
    {"vit_base_patch16_224", VitLayout{768, 12, 12}},
    {"vit_base_patch32_224", VitLayout{768, 12, 12, 32}},
    {"vit_large_patch16_224", VitLayout{1024, 16, 24}},
    {"deit_tiny_patch16_224", VitLayout{192, 3, 12}},
    {"deit_small_patch16_224", VitLayout{384, 6, 12}},
    {"deit_base_patch16_224", VitLayout{768, 12, 12}},
    {"deit_tiny_distilled_patch16_224", VitLayout{192, 3, 12, 16, kDistillationToken}},
    {"deit_small_distilled_patch16_224", VitLayout{384, 6, 12, 16, kDistillationToken}},
    {"deit_base_distilled_patch16_224", VitLayout{768, 12, 12, 16, kDistillationToken}},
    {"vit_small_patch14_dinov2", VitLayout{384, 6, 12, 14, kNothing, true}},
    {"vit_base_patch14_dinov2", VitLayout{768, 12, 12, 14, kNothing, true}},
    {"vit_large_patch14_dinov2", VitLayout{1024, 16, 24, 14, kNothing, true}},
    {"dinov2_small", VitLayout{384, 6, 12, 14, kMeanOfPatches, true}},
    {"dinov2_base", VitLayout{768, 12, 12, 14, kMeanOfPatches, true}},
    {"dinov2_large", VitLayout{1024, 16, 24, 14, kMeanOfPatches, true}},
    {"convnext_atto", ConvNextLayout{{40, 80, 160, 320}, {2, 2, 6, 2}, true}},
    {"convnext_femto", ConvNextLayout{{48, 96, 192, 384}, {2, 2, 6, 2}, true}},
    {"convnext_pico", ConvNextLayout{{64, 128, 256, 512}, {2, 2, 6, 2}, true}},
    {"convnext_nano", ConvNextLayout{{80, 160, 320, 640}, {2, 2, 8, 2}, true}},
    {"convnext_tiny", ConvNextLayout{{96, 192, 384, 768}, {3, 3, 9, 3}}},
    {"convnext_small", ConvNextLayout{{96, 192, 384, 768}, {3, 3, 27, 3}}},
    {"convnext_base", ConvNextLayout{{128, 256, 512, 1024}, {3, 3, 27, 3}}},
    {"convnext_large", ConvNextLayout{{192, 384, 768, 1536}, {3, 3, 27, 3}}},
});

const Architecture* architecture_named(std::string_view name) {
  const auto* found = std::ranges::find(kArchitectures, name, &Architecture::name);
  return found != kArchitectures.end() ? found : nullptr;
}

template <class Layout>
std::string first_with(const Layout& layout) {
  for (const Architecture& architecture : kArchitectures) {
    const auto* own = std::get_if<Layout>(&architecture.layout);
    if (own != nullptr && *own == layout) return std::string(architecture.name);
  }
  return "";
}

}  // namespace

std::vector<std::string> model_names() {
  std::vector<std::string> names;
  names.reserve(kArchitectures.size());
  for (const Architecture& architecture : kArchitectures) names.emplace_back(architecture.name);
  return names;
}

bool has_layer_norms(std::string_view name) {
  const Architecture* found = architecture_named(name);
  return found != nullptr && (std::holds_alternative<VitLayout>(found->layout) ||
                              std::holds_alternative<ConvNextLayout>(found->layout));
}

std::string name_of_model(const VitLayout& layout) { return first_with(layout); }
std::string name_of_model(const ConvNextLayout& layout) { return first_with(layout); }

Graph build_model(std::string_view name, const ModelShape& shape) {
  const Architecture* found = architecture_named(name);
  if (found == nullptr) {
    throw InputError("there is no model '{}'. Use one of: {}", name,
                     fmt::join(model_names(), ", "));
  }
  if (has_layer_norms(name) && shape.small_stem) {
    throw InputError("{} has no small stem. Remove model.stem", name);
  }
  if (!has_layer_norms(name) && (shape.norm_eps > 0 || shape.drop_path > 0)) {
    throw InputError("{} is no transformer or ConvNeXt. Remove model.norm_eps and model.drop_path",
                     name);
  }
  const auto& layout = found->layout;
  if (const auto* build = std::get_if<BuildMobileNet>(&layout)) return (*build)(shape);
  if (shape.width != 1) throw InputError("only the MobileNets have a width. Remove model.width");
  if (const auto* own = std::get_if<ResNetLayout>(&layout)) return resnet(shape, *own);
  if (const auto* own = std::get_if<VitLayout>(&layout)) return vision_transformer(shape, *own);
  return convnext(shape, std::get<ConvNextLayout>(layout));
}

}  // namespace qat
