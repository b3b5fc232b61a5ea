#include "core/quant/rules.h"

#include <fnmatch.h>

#include <algorithm>

#include "core/base/error.h"

namespace qat {
namespace {

// A name that has brackets or stars of its own also matches as it is written.
bool has_name(const Node& node, const std::string& pattern) {
  return pattern == node.name || fnmatch(pattern.c_str(), node.name.c_str(), 0) == 0;
}

bool has_type(const Graph& graph, NodeId id, const Rule& rule) {
  return rule.types.empty() || std::ranges::any_of(rule.types, [&](const std::string& type) {
           return type == type_of(graph, id) || (type == "conv" && graph[id].op == Op::kConv);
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
  return {"input", "conv",      "depthwise", "linear", "max_pool",
          "pool",  "pointwise", "multiply",  "concat", "select"};
}

std::string type_of(const Graph& graph, NodeId id) {
  switch (graph[id].op) {
    case Op::kInput:
      return "input";
    case Op::kConv:
      return graph.is_depthwise(id) ? "depthwise" : "conv";
    case Op::kLinear:
      return "linear";
    case Op::kMaxPool:
      return "max_pool";
    case Op::kGlobalAveragePool:
    case Op::kAveragePool:
      return "pool";
    case Op::kPointwise:
      return "pointwise";
    case Op::kMultiply:
      return "multiply";
    case Op::kConcat:
      return "concat";
    case Op::kChannelSelect:
      break;
  }
  return "select";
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
    if (std::ranges::all_of(matches, [&](NodeId id) { return graph[id].only_moves_values(); })) {
      throw InputError(
          "{}: matches only layers such as '{}', which keep the grid of their input. Name the "
          "layer before",
          rule.origin, graph[matches.front()].name);
    }
    for (const NodeId id : matches) winners[id] = &rule;
  }
  return winners;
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
