#include "core/io/tensor_files/weight_names.h"

#include <algorithm>
#include <array>
#include <regex>
#include <set>
#include <string_view>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/io/tensor_files/stored_tensor.h"

namespace qat {
namespace {

using Renaming = std::map<std::string, std::string>;

// What DistributedDataParallel and torch.compile put before any module that they wrap.
constexpr auto kWrappers = std::to_array<std::string_view>({"module", "_orig_mod"});
// Where a training class, such as a LightningModule, keeps its model.
constexpr auto kHolders = std::to_array<std::string_view>({"model.", "net.", "network."});
// By these two tensors a backbone is known, under any prefix.
constexpr auto kLandmarks = std::to_array<std::array<std::string_view, 2>>({
    {"conv1.weight", "layer1.0.conv1.weight"},
    {"0.weight", "4.0.conv1.weight"},
    {"features.0.0.weight", "features.0.1.running_var"},
    {"conv_stem.weight", "bn1.running_var"},
    {"embedder.embedder.convolution.weight",
     "encoder.stages.0.layers.0.layer.0.convolution.weight"},
    {"cls_token", "patch_embed.proj.weight"},
    {"embeddings.cls_token", "embeddings.position_embeddings"},
    {"class_token", "conv_proj.weight"},
    {"stem.0.weight", "stages.0.blocks.0.conv_dw.weight"},
    {"embeddings.layernorm.weight", "encoder.stages.0.layers.0.dwconv.weight"},
    {"features.0.0.weight", "features.1.0.layer_scale"},
});
constexpr std::string_view kAveragedModelCounter = "n_averaged";

std::string without_wrappers(std::string_view name) {
  std::string plain;
  for (size_t dot = name.find('.'); dot != name.npos; dot = name.find('.')) {
    if (std::ranges::count(kWrappers, name.substr(0, dot)) == 0) plain += name.substr(0, dot + 1);
    name.remove_prefix(dot + 1);
  }
  return plain += name;
}

// Each with its last dot, or empty.
std::vector<std::string> backbones_in(const std::set<std::string>& names) {
  std::vector<std::string> found;
  for (const std::string& name : names) {
    for (const auto& [first, second] : kLandmarks) {
      if (!name.ends_with(first)) continue;
      const std::string prefix = name.substr(0, name.size() - first.size());
      const bool is_whole = prefix.empty() || prefix.ends_with('.');
      if (is_whole && names.contains(prefix + std::string(second))) found.push_back(prefix);
    }
  }
  for (const std::string_view holder : kHolders) {
    const auto is_held = [&](const std::string& name) { return name.starts_with(holder); };
    if (found.empty() && std::ranges::all_of(names, is_held)) found.emplace_back(holder);
  }
  return found;
}

std::string only_prefix(std::vector<std::string> found, const std::string& source) {
  if (found.size() <= 1) return found.empty() ? "" : found.front();
  for (std::string& prefix : found) prefix = prefix.empty() ? "." : brief_name(prefix);
  throw InputError("{}: it holds several backbones. Set model.prefix to one of: {}", source,
                   first_few(found));
}

std::string checked_prefix(const std::set<std::string>& names, const std::string& given,
                           const std::string& source) {
  if (given == ".") return "";
  std::string prefix = without_wrappers(given.ends_with('.') ? given : given + ".");
  const auto first = names.lower_bound(prefix);
  if (first != names.end() && first->starts_with(prefix)) return prefix;
  throw InputError("{}: no tensor's name begins with '{}'. Correct model.prefix, or remove it",
                   source, brief_name(prefix));
}

std::string module_of(const std::string& name) { return name.substr(0, name.rfind('.')); }

// timm numbers a MobileNet's blocks within stages, and torchvision straight through.
std::vector<std::string> timm_blocks(const std::set<std::string>& modules) {
  const auto exists = [&](size_t stage, size_t block) {
    return modules.contains(fmt::format("blocks.{}.{}.bn1", stage, block));
  };
  std::vector<std::string> blocks;
  for (size_t stage = 0; exists(stage, 0); ++stage) {
    for (size_t block = 0; exists(stage, block); ++block) {
      blocks.push_back(fmt::format("blocks.{}.{}.", stage, block));
    }
  }
  return blocks;
}

// torchvision's module for each of timm's.
Renaming timm_mobilenet_modules(const std::set<std::string>& modules, bool v3) {
  Renaming renaming;
  const auto rename_pair = [&](const std::string& conv, const std::string& norm,
                               const std::string& unit, int index = 0) {
    renaming[conv] = fmt::format("{}.{}", unit, index);
    renaming[norm] = fmt::format("{}.{}", unit, index + 1);
  };
  int feature = 0;
  const auto next_feature = [&] { return fmt::format("features.{}", feature++); };
  rename_pair("conv_stem", "bn1", next_feature());
  for (const std::string& block : timm_blocks(modules)) {
    if (modules.contains(block + "conv")) {
      rename_pair(block + "conv", block + "bn1", next_feature());
      continue;
    }
    const std::string units = next_feature() + (v3 ? ".block" : ".conv");
    int unit = 0;
    int norm = 0;
    const auto next_unit = [&] { return fmt::format("{}.{}", units, unit++); };
    const auto next_norm = [&] { return fmt::format("{}bn{}", block, ++norm); };
    const bool expands = modules.contains(block + "conv_pwl");
    if (expands) rename_pair(block + "conv_pw", next_norm(), next_unit());
    rename_pair(block + "conv_dw", next_norm(), next_unit());
    if (v3 && modules.contains(block + "se.conv_reduce")) {
      const std::string excitation = next_unit();
      renaming[block + "se.conv_reduce"] = excitation + ".fc1";
      renaming[block + "se.conv_expand"] = excitation + ".fc2";
    }
    const std::string projection = block + (expands ? "conv_pwl" : "conv_pw");
    rename_pair(projection, next_norm(), v3 ? next_unit() : units, v3 ? 0 : unit);
  }
  if (v3) {
    renaming["conv_head"] = "classifier.0";
  } else {
    rename_pair("conv_head", "bn2", next_feature());
  }
  renaming["classifier"] = v3 ? "classifier.3" : "classifier.1";
  return renaming;
}

// Of nn.Sequential(*resnet.children()), as people and fastai cut the head off.
Renaming numbered_resnet_modules(const std::set<std::string>& modules) {
  Renaming renaming = {{"0", "conv1"}, {"1", "bn1"}};
  for (const std::string& module : modules) {
    if (module.size() < 2 || module[0] < '4' || module[0] > '7' || module[1] != '.') continue;
    renaming[module] = fmt::format("layer{}{}", module[0] - '3', module.substr(1));
  }
  return renaming;
}

Renaming transformers_resnet_modules(const std::set<std::string>& modules) {
  static const std::regex unit(R"(encoder\.stages\.([0-8])\.layers\.(\d{1,4})\.)"
                               R"((?:shortcut|layer\.([0-8]))\.(?:(convolution)|normalization))");
  Renaming renaming = {{"embedder.embedder.convolution", "conv1"},
                       {"embedder.embedder.normalization", "bn1"}};
  for (const std::string& module : modules) {
    std::smatch parts;
    if (!std::regex_match(module, parts, unit)) continue;
    const bool is_conv = parts[4].matched;
    const std::string own =
        parts[3].matched ? fmt::format("{}{}", is_conv ? "conv" : "bn", std::stoi(parts[3]) + 1)
                         : fmt::format("downsample.{}", is_conv ? 0 : 1);
    renaming[module] = fmt::format("layer{}.{}.{}", std::stoi(parts[1]) + 1, parts.str(2), own);
  }
  return renaming;
}

Renaming renaming_for(const std::set<std::string>& modules, WeightNames& names) {
  if (modules.contains("embedder.embedder.convolution"))
    return transformers_resnet_modules(modules);
  if (modules.contains("4.0.conv1")) return numbered_resnet_modules(modules);
  if (!modules.contains("conv_stem") || !modules.contains("conv_head")) return {};
  // Only in MobileNetV2 does a batch norm follow conv_head.
  names.timm_mobilenet_v3 = !modules.contains("bn2");
  return timm_mobilenet_modules(modules, names.timm_mobilenet_v3);
}

}  // namespace

WeightNames translate_weight_names(const std::vector<std::string>& names, const std::string& prefix,
                                   const std::string& source) {
  std::vector<std::string> given = names;
  std::erase(given, kAveragedModelCounter);
  std::vector<std::string> plain(given.size());
  std::ranges::transform(given, plain.begin(), without_wrappers);
  const std::set all(plain.begin(), plain.end());
  const std::vector<std::string> backbones = backbones_in(all);
  const std::string backbone =
      prefix.empty() ? only_prefix(backbones, source) : checked_prefix(all, prefix, source);
  const auto is_within_backbone = [&](const std::string& name) {
    return name.starts_with(backbone) && std::ranges::none_of(backbones, [&](const auto& other) {
             return other.size() > backbone.size() && name.starts_with(other);
           });
  };

  std::set<std::string> modules;
  for (const std::string& name : plain) {
    if (is_within_backbone(name)) modules.insert(module_of(name.substr(backbone.size())));
  }
  WeightNames result = {.transformer = transformer_names_of(modules)};
  const Renaming renaming = renaming_for(modules, result);
  for (size_t index = 0; index < given.size(); ++index) {
    std::string& name = plain[index];
    const bool is_within = is_within_backbone(name);
    if (is_within) name = as_in_timm(name.substr(backbone.size()), result.transformer);
    if (const auto found = renaming.find(module_of(name)); is_within && found != renaming.end()) {
      name.replace(0, found->first.size(), found->second);
    }
    const auto [earlier, is_new] =
        (is_within ? result.in_file : result.beside).emplace(name, given[index]);
    if (!is_new) {
      throw InputError("{}: both '{}' and '{}' stand for '{}'. Save the weights of one model only",
                       source, brief_name(earlier->second), brief_name(given[index]),
                       brief_name(name));
    }
  }
  return result;
}

}  // namespace qat
