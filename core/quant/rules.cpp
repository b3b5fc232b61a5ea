#include "core/quant/rules.h"

#include <fnmatch.h>

#include <algorithm>

#include "core/base/error.h"

namespace qat {
namespace {

constexpr std::string_view kDepthwise = "depthwise";

// A name that has brackets or stars of its own also matches as it is written.
bool has_name(const Node& node, const std::string& pattern) {
  return pattern == node.name || fnmatch(pattern.c_str(), node.name.c_str(), 0) == 0;
}

bool has_type(const Graph& graph, NodeId id, const Rule& rule) {
  return rule.types.empty() || std::ranges::any_of(rule.types, [&](const std::string& type) {
           return type == type_of(graph, id) || type == graph[id].traits().type;
         });
}

std::vector<NodeId> matches_of(const Graph& graph, const Rule& rule) {
  std::vector<NodeId> matches;
  for (const std::string& pattern :
       rule.names.empty() ? std::vector<std::string>{"*"} : rule.names) {
    const size_t before = matches.size();
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (has_type(graph, id, rule) && has_name(graph[id], pattern)) matches.push_back(id);
    }
    if (matches.size() > before) continue;
    throw InputError(
        "{}: no layer{}{} exists. Names look like '{}' and '{}', and * stands for any text. "
        "Without the rule, --dry-run lists them all",
        rule.origin, rule.types.empty() ? "" : " of this type",
        rule.names.empty() ? "" : fmt::format(" named '{}'", pattern), graph[graph.size() / 2].name,
        graph[graph.output()].name);
  }
  return matches;
}

}  // namespace

std::vector<std::string> layer_types() {
  std::vector<std::string> types;
  for (const Op& op : all_ops()) {
    const std::string_view type = traits_of(op).type;
    if (std::ranges::count(types, type) == 0) types.emplace_back(type);
    if (type == op::Conv::kTraits.type) types.emplace_back(kDepthwise);
  }
  return types;
}

std::string type_of(const Graph& graph, NodeId id) {
  return std::string(graph.is_depthwise(id) ? kDepthwise : graph[id].traits().type);
}

std::vector<const Rule*> match_rules(const Graph& graph, const std::vector<Rule>& rules) {
  std::vector<const Rule*> winners(graph.size());
  for (const Rule& rule : rules) {
    const std::vector<NodeId> matches = matches_of(graph, rule);
    if (rule.weights != QuantizerOptions() &&
        std::ranges::none_of(matches, [&](NodeId id) { return graph[id].has_weights(); })) {
      throw InputError("{}: sets weights, but matches no layer that has any. Remove `weights`",
                       rule.origin);
    }
    if (std::ranges::all_of(matches, [&](NodeId id) { return graph[id].traits().moves_values; })) {
      throw InputError(
          "{}: matches only layers such as '{}', which keep the grid of their input. Name the "
          "layer before",
          rule.origin, graph[matches.front()].name);
    }
    for (const NodeId id : matches) winners[id] = &rule;
  }
  return winners;
}

Rule rule_for_layer(const Graph& graph, const std::vector<Rule>& rules, NodeId id) {
  const Rule* last = match_rules(graph, rules)[id];
  Rule rule = last != nullptr ? *last : Rule();
  rule.types.clear();
  rule.names = {pattern_for(graph[id].name)};
  if (!graph[id].has_weights()) rule.weights = {};
  return rule;
}

std::string pattern_for(const std::string& name) {
  std::string pattern;
  for (const char letter : name) {
    if (std::string_view("*?[\\").find(letter) != std::string_view::npos) pattern += '\\';
    pattern += letter;
  }
  return pattern;
}

}  // namespace qat
