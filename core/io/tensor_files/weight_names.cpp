#include "core/io/tensor_files/weight_names.h"

#include <algorithm>
#include <array>
#include <set>
#include <string_view>
#include <utility>

#include "core/base/error.h"
#include "core/io/tensor_files/stored_tensor.h"

namespace qat {
namespace {

using Renaming = std::map<std::string, std::string>;

// What DistributedDataParallel and torch.compile put before any module that they wrap.
constexpr auto kWrappers = std::to_array<std::string_view>({"module", "_orig_mod"});
// Where a training class, such as a LightningModule, keeps its model.
constexpr auto kHolders = std::to_array<std::string_view>({"model.", "net.", "network."});
constexpr std::string_view kAveragedModelCounter = "n_averaged";

std::string without_wrappers(std::string_view name) {
  std::string plain;
  for (size_t dot = name.find('.'); dot != name.npos; dot = name.find('.')) {
    if (std::ranges::count(kWrappers, name.substr(0, dot)) == 0) plain += name.substr(0, dot + 1);
    name.remove_prefix(dot + 1);
  }
  return plain += name;
}

void drop_holder(std::vector<std::string>& names) {
  for (const std::string_view holder : kHolders) {
    if (std::ranges::all_of(names, [&](const auto& name) { return name.starts_with(holder); })) {
      for (std::string& name : names) name.erase(0, holder.size());
    }
  }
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

}  // namespace

WeightNames translate_weight_names(const std::vector<std::string>& names,
                                   const std::string& source) {
  std::vector<std::string> given = names;
  std::erase(given, kAveragedModelCounter);
  std::vector<std::string> plain(given.size());
  std::ranges::transform(given, plain.begin(), without_wrappers);
  drop_holder(plain);

  std::set<std::string> modules;
  for (const std::string& name : plain) modules.insert(module_of(name));
  WeightNames result;
  Renaming renaming;
  if (modules.contains("conv_stem") && modules.contains("conv_head")) {
    // Only in MobileNetV2 does a batch norm follow conv_head.
    result.timm_mobilenet_v3 = !modules.contains("bn2");
    renaming = timm_mobilenet_modules(modules, result.timm_mobilenet_v3);
  }
  for (size_t index = 0; index < given.size(); ++index) {
    std::string& name = plain[index];
    if (const auto found = renaming.find(module_of(name)); found != renaming.end()) {
      name.replace(0, found->first.size(), found->second);
    }
    const auto [earlier, is_new] = result.in_file.emplace(name, given[index]);
    if (!is_new) {
      throw InputError("{}: both '{}' and '{}' stand for '{}'. Save the weights of one model only",
                       source, brief_name(earlier->second), brief_name(given[index]),
                       brief_name(name));
    }
  }
  return result;
}

}  // namespace qat
