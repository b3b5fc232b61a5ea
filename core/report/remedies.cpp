#include "core/report/remedies.h"

#include <algorithm>
#include <utility>

#include "core/backends/backend.h"
#include "core/base/error.h"
#include "core/quant/rules.h"

namespace qat {
namespace {

constexpr double kLeastShareWorthBits = 0.2;

// A recipe's options, with rules added that each name one layer.
class Amendment {
 public:
  Amendment(const Graph& graph, QuantizationOptions options)
      : graph_(&graph), options_(std::move(options)), given_(std::ssize(options_.rules)) {}

  [[nodiscard]] Placement placement() const { return place_for_backend(*graph_, options_); }
  [[nodiscard]] std::vector<Rule> added() const {
    return {options_.rules.begin() + given_, options_.rules.end()};
  }

  void set_weight_bits(NodeId id, int64_t bits) { own_rule(id).weights.bits = bits; }

  // A reader's `inputs` wins over the layer's own rule, and an excluded layer can have no settings.
  void set_activation_bits(NodeId id, int64_t bits) {
    const Placement placed = placement();
    const bool excluded = rule_of(id).exclude;
    if (!excluded) own_rule(id).activations.bits = bits;
    const auto is_its_output = [&](NodeId read) {
      return placed[id].output != kNoQuantizer && placed[read].output == placed[id].output;
    };
    for (NodeId reader = id + 1; reader < graph_->size(); ++reader) {
      const Node& node = (*graph_)[reader];
      if (node.traits().moves_values || std::ranges::none_of(node.inputs, is_its_output)) continue;
      const Rule rule = rule_of(reader);
      if (!rule.exclude && (excluded || rule.inputs.bits)) own_rule(reader).inputs.bits = bits;
    }
  }

 private:
  [[nodiscard]] Rule rule_of(NodeId id) const {
    const Rule* rule = match_rules(*graph_, options_.rules)[id];
    return rule != nullptr ? *rule : Rule();
  }

  Rule& own_rule(NodeId id) {
    const std::vector<std::string> names = {pattern_for((*graph_)[id].name)};
    const auto own = std::ranges::find(options_.rules.begin() + given_, options_.rules.end(), names,
                                       &Rule::names);
    if (own != options_.rules.end()) return *own;
    return options_.rules.emplace_back(rule_for_layer(*graph_, options_.rules, id));
  }

  const Graph* graph_;
  QuantizationOptions options_;
  int64_t given_;
};

bool target_takes(const Amendment& amendment) {
  try {
    return !amendment.placement().nodes.empty();
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

std::vector<Rule> rules_for_more_bits(const Graph& graph, const QuantizationOptions& options,
                                      std::span<const CostlyLayer> layers) {
  Amendment amendment(graph, options);
  const Placement before = amendment.placement();
  const auto widen = [&](auto set_bits, NodeId id, int bits_now, double share) {
    if (bits_now == 0 || share < kLeastShareWorthBits) return;
    for (const int64_t bits : {int64_t{8}, int64_t{16}, kFloatBits}) {
      if (bits <= bits_now) continue;
      Amendment wider = amendment;
      (wider.*set_bits)(id, bits);
      if (!target_takes(wider)) continue;
      amendment = std::move(wider);
      return;
    }
  };
  for (const auto& [id, weight_share] : layers) {
    const std::optional<QuantizerSpec>& weights = before[id].weights;
    widen(&Amendment::set_weight_bits, id, weights ? weights->bits : 0, weight_share);
    widen(&Amendment::set_activation_bits, id, before.activation_bits(id), 1 - weight_share);
  }
  return amendment.added();
}

}  // namespace qat
