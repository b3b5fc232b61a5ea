#pragma once

#include <string>
#include <vector>

#include "core/graph/graph.h"
#include "core/quant/options.h"

namespace qat {

// The types that a rule can name. A depthwise layer is a `conv` as well.
std::vector<std::string> layer_types();
std::string type_of(const Graph& graph, NodeId id);

// For each node the last rule that matches it, or null. Throws InputError for a rule or a pattern
// that matches nothing, and for weight options that reach no weights.
std::vector<const Rule*> match_rules(const Graph& graph, const std::vector<Rule>& rules);

// Only the last rule that matches a layer counts. So one that is to follow `rules`, and change
// this layer alone, starts as this copy of what they say of it.
Rule rule_for_layer(const Graph& graph, const std::vector<Rule>& rules, NodeId id);

// A pattern that matches this name alone.
std::string pattern_for(const std::string& name);

}  // namespace qat
