#include "core/analysis/remedies.h"

#include "core/base/error.h"
#include "core/quant/placement.h"
#include "core/quant/rules.h"

namespace qat {
namespace {

constexpr double kLeastShareWorthBits = 0.2;

bool target_takes(const Graph& graph, QuantizationOptions options, const Rule& rule) {
  options.rules.push_back(rule);
  try {
    place_quantizers(graph, options);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

std::vector<Rule> rules_for_more_bits(const Graph& graph, QuantizationOptions options,
                                      std::span<const CostlyLayer> layers) {
  const auto given = std::ssize(options.rules);
  for (const auto& [id, weight_share] : layers) {
    const Rule* earlier = match_rules(graph, options.rules)[id];
    Rule rule = earlier != nullptr && !earlier->exclude ? *earlier : Rule();
    rule.types.clear();
    rule.names = {pattern_for(graph[id].name)};
    const Placement placement = place_quantizers(graph, options);
    const std::optional<Coding>& weights = placement[id].weights;
    if (!weights) rule.weights = {.bits = kFloatBits};
    if (!graph[id].has_weights()) rule.weights = {};

    bool widened = false;
    const auto widen = [&](CodingOptions Rule::* part, int bits_now, double share) {
      if (bits_now == 0 || share < kLeastShareWorthBits) return;
      for (const int64_t bits : {int64_t{8}, int64_t{16}, kFloatBits}) {
        Rule wider = rule;
        (wider.*part).bits = bits;
        if (bits <= bits_now || !target_takes(graph, options, wider)) continue;
        rule = wider;
        widened = true;
        return;
      }
    };
    widen(&Rule::weights, weights ? weights->bits : 0, weight_share);
    widen(&Rule::activations, placement.activation_bits(id), 1 - weight_share);
    if (widened) options.rules.push_back(rule);
  }
  return {options.rules.begin() + given, options.rules.end()};
}

}  // namespace qat
