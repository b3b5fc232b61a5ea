#include "core/hub/model_config.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <regex>

#include "core/base/error.h"
#include "core/base/files.h"
#include "core/hub/reference.h"
#include "core/hub/transformers_config.h"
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

// Returns false unless `config` is for a built-in transformer or ConvNeXt, as timm builds it.
bool apply_timm_transformer(const Json& config, Recipe& recipe) {
  std::string name = config.value("architecture", "");
  if (name.ends_with("_384")) name.replace(name.size() - 3, 3, "224");
  const std::string pool = name.starts_with("convnext") ? "avg" : "token";
  Json arguments = config.value("model_args", Json::object());
  for (const char* harmless :
       {"img_size", "in_chans", "num_classes", "drop_rate", "drop_path_rate"}) {
    arguments.erase(harmless);
  }
  if (!has_layer_norms(name) || config.value("global_pool", pool) != pool || !arguments.empty())
    return false;
  if (recipe.model.name.empty() && recipe.model.onnx.empty()) recipe.model.name = name;
  return true;
}

// One number stands for all channels.
std::array<double, 3> by_channel(const Json& values) {
  if (values.size() != 1) return values;
  const double value = values.is_array() ? values[0] : values;
  return {value, value, value};
}

void apply_preprocessing(const Json& config, const std::string& source, Recipe& recipe) {
  for (const char* key : {"interpolation", "crop_mode"}) {
    if (config.contains(key)) {
      set_default(recipe, fmt::format("data.{}", key), config[key].dump(), source);
    }
  }
  Preprocessing colours;
  if (config.contains("input_size")) {
    const Json& size = config["input_size"];
    set_default(recipe, "data.image_size", Json::array({size.at(1), size.at(2)}).dump(), source);
    if (size.at(0) == 1) colours = colours.in_channels(Channels::kGrey);
  }
  if (config.contains("mean")) colours.mean = by_channel(config["mean"]);
  if (config.contains("std")) colours.stddev = by_channel(config["std"]);
  if (colours != Preprocessing() || config.contains("mean"))
    set_default_colours(recipe, colours, source);
  if (config.contains("input_size") || config.contains("crop_pct")) {
    constexpr double kTimmCropShare = 0.875;
    const auto enlarged = [&](int64_t length) {
      return std::floor(static_cast<double>(length) / config.value("crop_pct", kTimmCropShare));
    };
    const auto [width, height] = recipe.data.preprocessing.image_size;
    set_default(recipe, "data.resize_size",
                fmt::format("[{}, {}]", enlarged(height), enlarged(width)), source);
  }
}

void apply_transformers_architecture(const Json& config, const std::string& source,
                                     Recipe& recipe) {
  const std::string name = transformers_architecture(config);
  if (name.empty()) {
    throw InputError(
        "{}: these weights are for a {:.80?} of the transformers library that is not built in. "
        "Export that model to ONNX, and give it as model.onnx",
        source, config["model_type"].get<std::string>());
  }
  if (recipe.model.name.empty() && recipe.model.onnx.empty()) recipe.model.name = name;
  if (has_layer_norms(recipe.model.name) && config.contains("layer_norm_eps")) {
    set_default(recipe, "model.norm_eps", config["layer_norm_eps"].dump(), source);
  }
}

void read_config(const std::filesystem::path& path, const auto& use) {
  const auto unusable = [&](std::string_view cause) {
    return InputError("{}: {}. Give the path of the weights instead, and set the preprocessing",
                      path.string(), cause);
  };
  std::error_code error;
  if (std::filesystem::file_size(path, error) > kMaxConfigBytes && !error) {
    throw unusable(fmt::format("it is larger than {} bytes", kMaxConfigBytes));
  }
  try {
    const Json config = Json::parse(read_file(path));
    if (!is_shallow(config, kMaxConfigDepth)) {
      throw unusable(fmt::format("it is nested more than {} deep", kMaxConfigDepth));
    }
    use(config);
  } catch (const Json::exception&) {
    throw unusable("it is not a valid config");
  }
}

}  // namespace

bool sets_all_preprocessing(const Recipe& recipe) {
  return std::ranges::all_of(kPreprocessingKeys,
                             [&](const char* key) { return recipe.origins.contains(key); });
}

std::vector<std::string> apply_model_config(const FindFile& find, Recipe& recipe) {
  const std::optional<std::filesystem::path> path = find("config.json");
  std::vector<std::string> class_names;
  if (!path) return class_names;
  read_config(*path, [&](const Json& config) {
    if (config.contains("model_type") && !config.contains("architecture")) {
      apply_transformers_architecture(config, *path, recipe);
      class_names = transformers_class_names(config);
      const std::optional<std::filesystem::path> processor = find("preprocessor_config.json");
      if (!processor) return;
      return read_config(
          *processor, [&](const Json& steps) { apply_image_processor(steps, *processor, recipe); });
    }
    if (!apply_timm_transformer(config, recipe)) {
      const std::string architecture = config.value("architecture", "");
      require_shared_architecture(architecture, *path);
      apply_architecture(architecture, *path, recipe);
    }
    // Older configs have these keys at the top.
    apply_preprocessing(config.value("pretrained_cfg", config), *path, recipe);
    const Json names = config.value("label_names", Json());
    if (names.is_array() && std::ranges::all_of(names, &Json::is_string)) class_names = names;
  });
  return class_names;
}

}  // namespace qat::hub
