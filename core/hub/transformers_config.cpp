#include "core/hub/transformers_config.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/base/error.h"
#include "core/models/registry.h"
#include "core/recipe/defaults.h"

namespace qat::hub {
namespace {

// A number, {"shortest_edge": N} or {"height": H, "width": W}.
ImageSize extent_in(const nlohmann::json& size) {
  if (size.is_number()) return square(size);
  if (size.contains("shortest_edge")) return square(size["shortest_edge"]);
  return {size.at("width"), size.at("height")};
}

Preprocessing sizes_of(const nlohmann::json& config) {
  const nlohmann::json& size = config.at("size");
  Preprocessing steps = {.image_size = extent_in(size), .resize_size = extent_in(size)};
  // To DeiT's processor, one number is a square.
  const std::string type =
      config.value("image_processor_type", config.value("feature_extractor_type", ""));
  const bool is_short_side =
      size.is_number() ? !type.starts_with("DeiT") : !size.contains("height");
  if (config.contains("crop_size") && config.value("do_center_crop", true)) {
    steps.image_size = extent_in(config["crop_size"]);
    if (!is_short_side) steps.crop_mode = CropMode::kSquash;
    return steps;
  }
  // ConvNeXt's processor, which ResNets share, crops only below this size.
  constexpr int64_t kUncropped = 384;
  if (!config.contains("crop_pct") || config["crop_pct"].is_null() ||
      steps.image_size.width >= kUncropped) {
    steps.crop_mode = CropMode::kSquash;
    return steps;
  }
  const double side =
      static_cast<double>(steps.image_size.width) / config["crop_pct"].get<double>();
  steps.resize_size = square(std::llround(std::floor(side)));
  return steps;
}

std::string resnet_in(const nlohmann::json& config) {
  using Sizes = std::vector<int>;
  const bool is_basic = config.value("layer_type", "bottleneck") == "basic";
  const Sizes wide = {256, 512, 1024, 2048};
  if (config.value("hidden_act", "relu") != "relu" ||
      config.value("downsample_in_first_stage", false) ||
      config.value("downsample_in_bottleneck", false) || config.value("embedding_size", 64) != 64 ||
      config.value("hidden_sizes", wide) != (is_basic ? Sizes{64, 128, 256, 512} : wide)) {
    return "";
  }
  const Sizes depths = config.value("depths", Sizes{3, 4, 6, 3});
  if (depths == Sizes{3, 4, 6, 3}) return is_basic ? "resnet34" : "resnet50";
  if (depths == (is_basic ? Sizes{2, 2, 2, 2} : Sizes{3, 4, 23, 3}))
    return is_basic ? "resnet18" : "resnet101";
  return "";
}

std::string vit_in(const nlohmann::json& config, SecondFeature second) {
  const bool is_dinov2 = second == SecondFeature::kMeanOfPatches;
  const VitLayout layout = {config.value("hidden_size", 768),
                            config.value("num_attention_heads", 12),
                            config.value("num_hidden_layers", 12),
                            config.value("patch_size", is_dinov2 ? 14 : 16),
                            second,
                            is_dinov2};
  const bool is_usual =
      is_dinov2 ? config.value("mlp_ratio", 4.0) == 4 && !config.value("use_swiglu_ffn", false)
                : config.value("intermediate_size", 3072) == 4 * layout.channels;
  return is_usual && config.value("qkv_bias", true) ? name_of_model(layout) : "";
}

std::string convnext_in(const nlohmann::json& config) {
  using Sizes = std::array<int64_t, 4>;
  return name_of_model(ConvNextLayout{config.value("hidden_sizes", Sizes{96, 192, 384, 768}),
                                      config.value("depths", Sizes{3, 3, 9, 3})});
}

}  // namespace

std::string transformers_architecture(const nlohmann::json& config) {
  const std::string type = config.at("model_type");
  if (type == "resnet") return resnet_in(config);
  if (config.value("hidden_act", "gelu") != "gelu") return "";
  if (type == "vit") return vit_in(config, SecondFeature::kNothing);
  if (type == "deit") return vit_in(config, SecondFeature::kDistillationToken);
  if (type == "dinov2") return vit_in(config, SecondFeature::kMeanOfPatches);
  return type == "convnext" ? convnext_in(config) : "";
}

std::vector<std::string> transformers_class_names(const nlohmann::json& config) {
  const nlohmann::json labels = config.value("id2label", nlohmann::json::object());
  std::vector<std::string> names;
  while (names.size() < labels.size()) names.push_back(labels.at(std::to_string(names.size())));
  if (!names.empty() && names.front() == "LABEL_0") return {};
  return names;
}

void apply_image_processor(const nlohmann::json& config, const std::string& source,
                           Recipe& recipe) {
  constexpr int kPillowBilinear = 2;
  constexpr int kPillowBicubic = 3;
  const int filter = config.value("resample", kPillowBilinear);
  if (filter == kPillowBilinear || filter == kPillowBicubic) {
    set_default(recipe, "data.interpolation", filter == kPillowBicubic ? "bicubic" : "bilinear",
                source);
  } else if (!recipe.origins.contains("data.interpolation")) {
    throw InputError("{}: its filter {} is not built in. Set data.interpolation", source, filter);
  }
  Preprocessing steps = sizes_of(config);
  set_default_sizes(recipe, steps, source);
  set_default(recipe, "data.crop_mode", steps.crop_mode == CropMode::kSquash ? "squash" : "center",
              source);
  const bool normalizes = config.value("do_normalize", true);
  steps.mean = normalizes ? config.value("image_mean", steps.mean) : std::array<double, 3>{0, 0, 0};
  steps.stddev =
      normalizes ? config.value("image_std", steps.stddev) : std::array<double, 3>{1, 1, 1};
  const double white = config.value("do_rescale", true)
                           ? UINT8_MAX * config.value("rescale_factor", 1.0 / UINT8_MAX)
                           : UINT8_MAX;
  for (double& value : steps.mean) value /= white;
  for (double& value : steps.stddev) value /= white;
  set_default_colours(recipe, steps, source);
}

}  // namespace qat::hub
