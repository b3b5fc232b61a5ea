#include "core/hub/model_config.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <regex>

#include "core/base/error.h"
#include "core/hub/reference.h"
#include "core/models/registry.h"
#include "core/recipe/defaults.h"

namespace qat::hub {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxConfigBytes = 8'000'000;  // Room for the names of ImageNet-21k's classes.
constexpr int kMaxConfigDepth = 32;
constexpr std::array kPreprocessingKeys = {"data.image_size", "data.resize_size",
                                           "data.interpolation", "data.mean", "data.std"};

bool is_shallow(const Json& value, int levels) {
  if (!value.is_structured()) return true;
  return levels > 0 && std::all_of(value.begin(), value.end(),
                                   [&](const Json& item) { return is_shallow(item, levels - 1); });
}

[[noreturn]] void refuse_architecture(const std::string& name, const std::string& source) {
  throw InputError(
      "{}: these weights are for timm's {:.80?}, which is not built in. Export that model to ONNX, "
      "and give it as model.onnx",
      source, name);
}

// Others, such as tf_mobilenetv3_large_100 and resnetaa50, have the same tensors as one of these,
// but pad or pool in another way.
void require_shared_architecture(const std::string& name, const std::string& source) {
  static const std::regex shared(R"(((tv|ssl|swsl|ig)_)?(resnet\d+|resnext\d+_\d+x\d+d)|)"
                                 R"(mobilenet(v2|v3_large|v3_small)_\d+)");
  if (name.empty() || (is_plain_name(name) && std::regex_match(name, shared))) return;
  refuse_architecture(name, source);
}

void apply_architecture(const std::string& name, const std::string& source, Recipe& recipe) {
  static const std::regex mobilenet(R"(mobilenet(v2|v3_large|v3_small)_(\d{3}))");
  static const std::regex prefix("^(tv|ssl|swsl|ig)_");
  if (name.empty() || !recipe.model.name.empty() || !recipe.model.onnx.empty()) return;
  std::smatch parts;
  const bool is_mobilenet = std::regex_match(name, parts, mobilenet);
  const std::string own =
      is_mobilenet ? "mobilenet_" + parts.str(1) : std::regex_replace(name, prefix, "");
  if (std::ranges::count(model_names(), own) == 0) refuse_architecture(name, source);
  recipe.model.name = own;
  if (!is_mobilenet) return;
  set_default(recipe, "model.width", fmt::format("{}", std::stod(parts.str(2)) / 100), source);
}

void apply_preprocessing(const Json& config, const std::string& source, Recipe& recipe) {
  for (const char* key : {"interpolation", "mean", "std", "crop_mode"}) {
    if (config.contains(key)) {
      set_default(recipe, fmt::format("data.{}", key), config[key].dump(), source);
    }
  }
  if (config.contains("input_size") && !recipe.origins.contains("data.image_size")) {
    const Json& size = config["input_size"];
    if (size.at(1) != size.at(2)) {
      throw InputError("{}: the model's input is not square. Set data.image_size", source);
    }
    set_default(recipe, "data.image_size", size.at(1).dump(), source);
  }
  if (config.contains("input_size") || config.contains("crop_pct")) {
    constexpr double kTimmCropShare = 0.875;
    const double side = static_cast<double>(recipe.data.preprocessing.image_size) /
                        config.value("crop_pct", kTimmCropShare);
    set_default(recipe, "data.resize_size", fmt::format("{}", std::floor(side)), source);
  }
}

}  // namespace

bool sets_all_preprocessing(const Recipe& recipe) {
  return std::ranges::all_of(kPreprocessingKeys,
                             [&](const char* key) { return recipe.origins.contains(key); });
}

void apply_model_config(std::string_view text, const std::string& source, Recipe& recipe) {
  const auto unusable = [&](std::string_view cause) {
    return InputError("{}: {}. Give the path of the weights instead, and set the preprocessing",
                      source, cause);
  };
  if (text.size() > kMaxConfigBytes) {
    throw unusable(fmt::format("it is larger than {} bytes", kMaxConfigBytes));
  }
  try {
    const Json config = Json::parse(text);
    if (!is_shallow(config, kMaxConfigDepth)) {
      throw unusable(fmt::format("it is nested more than {} deep", kMaxConfigDepth));
    }
    const std::string architecture = config.value("architecture", "");
    require_shared_architecture(architecture, source);
    apply_architecture(architecture, source, recipe);
    // Older configs have these keys at the top.
    apply_preprocessing(config.value("pretrained_cfg", config), source, recipe);
  } catch (const Json::exception&) {
    throw unusable("it is not a valid config");
  }
}

}  // namespace qat::hub
