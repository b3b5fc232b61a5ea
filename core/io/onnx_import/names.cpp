#include "core/io/onnx_import/names.h"

#include <algorithm>
#include <cctype>
#include <ranges>
#include <string_view>

namespace qat::onnx_import {
namespace {

constexpr size_t kMaxLength = 200;
constexpr std::string_view kWeightSuffix = ".weight";

std::string_view tail_of(std::string_view text, size_t length) {
  return text.substr(text.size() - std::min(text.size(), length));
}

std::string tidied(std::string_view name) {
  std::string result(tail_of(name, kMaxLength));
  std::ranges::replace_if(
      result, [](unsigned char byte) { return byte != '.' && std::isalnum(byte) == 0; }, '_');
  return result.empty() ? "layer" : result;
}

// The items of a Sequential repeat its name: "/features/features.0/conv" is "features.0.conv".
std::string dotted_path(std::string_view scopes) {
  std::string path;
  std::string_view last;
  for (const auto part : std::views::split(tail_of(scopes, 4 * kMaxLength), '/')) {
    const std::string_view scope(part.begin(), part.end());
    if (scope.empty()) continue;
    if (!last.empty() && scope.starts_with(last) && scope.substr(last.size()).starts_with('.')) {
      path += scope.substr(last.size());
    } else {
      path.append(path.empty() ? "" : ".").append(scope);
    }
    last = scope;
  }
  return path;
}

}  // namespace

std::string name_of_step(const FileNode& node) { return tidied(dotted_path(node.name)); }

std::string name_of_module(const FileNode& node) {
  const std::string_view weights = node.inputs.at(1);
  if (weights.ends_with(kWeightSuffix)) {
    return tidied(weights.substr(0, weights.size() - kWeightSuffix.size()));
  }
  const std::string module = dotted_path(node.name.substr(0, node.name.rfind('/')));
  return node.name.starts_with('/') && !module.empty() ? tidied(module) : name_of_step(node);
}

std::string module_of_bias(const FileNode& node) {
  constexpr std::string_view kBiasSuffix = ".bias";
  for (const std::string_view input : node.inputs) {
    if (input.ends_with(kBiasSuffix))
      return tidied(input.substr(0, input.size() - kBiasSuffix.size()));
  }
  return "";
}

bool UniqueNames::clashes(const std::string& name) const {
  for (size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
    if (taken_.contains(name.substr(0, dot))) return true;
  }
  const auto longer = taken_.lower_bound(name + ".");
  return taken_.contains(name) || (longer != taken_.end() && longer->starts_with(name + "."));
}

std::string UniqueNames::claim(std::string name) {
  if (clashes(name)) std::ranges::replace(name, '.', '_');
  const std::string stem = name;
  while (clashes(name)) name = stem + "_" + std::to_string(++repeats_[stem]);
  taken_.insert(name);
  return name;
}

}  // namespace qat::onnx_import
