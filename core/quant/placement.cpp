#include "core/quant/placement.h"

#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "core/graph/transformers.h"
#include "core/quant/rules.h"

namespace qat {
namespace {

constexpr ValueRange kUnbounded = {kInfinity, kInfinity};

std::vector<ValueRange> output_bounds(const Graph& graph) {
  std::vector<ValueRange> bounds(graph.size(), kUnbounded);
  const auto is_never_negative = [&](NodeId id) { return bounds[id].below == 0; };
  for (NodeId id = 1; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const Activation activation = node.activation();
    if (is_relu(activation) || is_gate(activation) ||
        (node.traits().keeps_sign && std::ranges::all_of(node.inputs, is_never_negative))) {
      bounds[id].below = 0;
    }
    if (activation == Activation::kRelu6) bounds[id].above = 6;
    if (is_gate(activation)) bounds[id].above = 1;
  }
  return bounds;
}

// The outputs that are added to a block's result. The images count too, since their rounding costs
// a ViT more than that of any layer, and saves it next to nothing.
std::vector<bool> residual_stream(const Graph& graph) {
  std::vector<bool> stream(graph.size());
  stream[0] = true;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].residual() != kNoNode) stream[graph[id].residual()] = true;
  }
  return stream;
}

// What the layers around a tensor want of it.
struct Wish {
  bool quantized = false;
  QuantizerOptions options;
  const Rule* rule = nullptr;  // The last to have a say.
  int64_t start_step = 0;
  bool keeps_width = false;  // A product reads it, or a rule gives its bits.
};

class Placer {
 public:
  Placer(const Graph& graph, const QuantizationOptions& options, const GridConstraints& constraints)
      : graph_(graph),
        options_(options),
        target_(target_of(options)),
        constraints_(constraints),
        rules_(match_rules(graph, options.rules)),
        bounds_(output_bounds(graph)),
        transformer_start_(start_of_transformer(graph)),
        is_stream_(residual_stream(graph)),
        owners_(graph.size()),
        wishes_(graph.size()) {
    for (NodeId id = 0; id < graph.size(); ++id) gather_wishes(id);
    for (const Rule& rule : options.rules) require_own_outputs(rule);
  }

  Placement place() && {
    placement_.numerics = target_.numerics;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      NodePlacement placed = {.borrows_output = owners_[id] != id};
      if (graph_[id].has_weights() && !is_excluded(id)) {
        placed.weights = place_weights(id);
        placed.inner = place_inner(id);
      }
      if (graph_[id].traits().attends && !is_excluded(id)) placed.inner = place_probabilities(id);
      placed.output = placed.borrows_output ? placement_[owners_[id]].output : place_output(id);
      placement_.nodes.push_back(std::move(placed));
    }
    return std::move(placement_);
  }

 private:
  [[nodiscard]] bool is_excluded(NodeId id) const {
    return rules_[id] != nullptr && rules_[id]->exclude;
  }

  [[nodiscard]] bool keeps_8_bits(NodeId id) const {
    const Node& node = graph_[id];
    if (!target_.ends_keep_8_bits || !node.has_weights()) return false;
    for (NodeId later = id + 1; later < graph_.size(); ++later) {
      if (graph_[later].has_weights()) return node.input() == 0;
    }
    return true;
  }

  [[nodiscard]] bool rounds_attention(NodeId id) const {
    return options_.attention && graph_[id].traits().attends;
  }

  // Of a tensor that no product reads.
  [[nodiscard]] QuantizerOptions as_stream(NodeId id, QuantizerOptions options) const {
    if (transformer_start_ != kNoNode && id >= transformer_start_)
      options.bits = target_.stream_bits;
    return options;
  }

  static QuantizerOptions with_8_bits(QuantizerOptions options) {
    if (options.bits && *options.bits < 8) options.bits = 8;
    return options;
  }

  // The recipe's options for all layers, and then those of this one's rule.
  [[nodiscard]] QuantizerOptions options_of(NodeId id, const QuantizerOptions& general,
                                            QuantizerOptions Rule::* own) const {
    const QuantizerOptions base = overlaid({.quantizer = options_.quantizer}, general);
    return rules_[id] != nullptr ? overlaid(base, rules_[id]->*own) : base;
  }

  void gather_wishes(NodeId id) {
    const Node& node = graph_[id];
    const Coverage& coverage = target_.coverage;
    owners_[id] = constraints_[id].keeps_input_grid ? owners_[node.input()] : id;
    wishes_[id] = {
        !is_excluded(id) && (id == graph_.output() ? coverage.logits : coverage.other_operands),
        options_of(id, options_.activations, &Rule::activations), rules_[id]};
    // A rule that speaks of a tensor asks for its quantizer, wherever the target puts its own.
    const Rule* rule = rules_[id];
    if (rule != nullptr && rule->activations.bits)
      wishes_[id].quantized = wishes_[id].keeps_width = true;
    const int64_t start_step = rule != nullptr ? rule->start_step : 0;
    wishes_[id].start_step = start_step;
    if (is_excluded(id) || node.traits().moves_values) return;

    for (const NodeId read : node.inputs) {
      const bool sets_inputs = rule != nullptr && rule->inputs != QuantizerOptions();
      const bool is_multiplied =
          (node.has_weights() && read == node.input()) || rounds_attention(id);
      if (!coverage.other_operands && !is_multiplied && !sets_inputs) continue;
      Wish& wish = wishes_[owners_[read]];
      if (!std::exchange(wish.quantized, true)) {
        if (rule != nullptr) wish.rule = rule;
        wish.start_step = start_step;
      }
      const bool has_own_bits =
          rules_[owners_[read]] != nullptr && rules_[owners_[read]]->activations.bits.has_value();
      if (keeps_8_bits(id) && !has_own_bits) wish.options = with_8_bits(wish.options);
      if (sets_inputs) {
        wish = {true, overlaid(wish.options, rule->inputs), rule,
                start_step > 0 ? start_step : wish.start_step,
                wish.keeps_width || rule->inputs.bits.has_value()};
      }
      if (is_multiplied && !is_stream_[owners_[read]]) wish.keeps_width = true;
    }
  }

  void require_own_outputs(const Rule& rule) const {
    NodeId borrower = kNoNode;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (rules_[id] != &rule) continue;
      if (owners_[id] == id) return;
      borrower = id;
    }
    if (borrower == kNoNode || rule.activations == QuantizerOptions()) return;
    throw InputError(
        "{}: in this target, '{}' keeps the grid of its input. Set `inputs`, or name the layer "
        "before",
        rule.origin, graph_[borrower].name);
  }

  // Runs `choose`, and says in any InputError from it which layer and rule it is about.
  [[nodiscard]] std::optional<QuantizerSpec> blaming(NodeId id, const Rule* rule,
                                                     const auto& choose) const {
    try {
      std::optional<QuantizerSpec> spec = choose();
      if (spec && rule != nullptr) spec->start_step = rule->start_step;
      return spec;
    } catch (const InputError& error) {
      throw InputError("{}layer '{}': {}", rule != nullptr ? rule->origin + ": " : "",
                       graph_[id].name, error.what());
    }
  }

  [[nodiscard]] std::optional<QuantizerSpec> place_weights(NodeId id) const {
    const QuantizerOptions general =
        keeps_8_bits(id) ? with_8_bits(options_.weights) : options_.weights;
    return blaming(id, rules_[id], [&] {
      return weight_spec(target_, options_of(id, general, &Rule::weights),
                         {graph_.is_depthwise(id), options_.full_range_weights});
    });
  }

  int place_inner(NodeId id) {
    const Node& node = graph_[id];
    const InnerSite site = node.inner_site();
    const bool adds = site == InnerSite::kBeforeAdd;
    const Coverage& coverage = target_.coverage;
    if (site == InnerSite::kNone || !(adds ? coverage.before_add : coverage.before_activation)) {
      return kNoQuantizer;
    }
    std::optional<QuantizerSpec> spec = blaming(id, rules_[id], [&] {
      // A rule's bits are for the output.
      return activation_spec(
          target_, as_stream(id, options_of(id, options_.activations, &Rule::activations)), true);
    });
    if (!spec) return kNoQuantizer;
    // The kernels have DSQ's gradient only for a layer's last rounding.
    if (spec->method().has_soft_rounding) spec->quantizer = "fixed";
    return add({node.name + (adds ? ".before_add" : ".before_activation"), *spec});
  }

  int place_probabilities(NodeId id) {
    const QuantizerOptions options = options_of(id, options_.activations, &Rule::activations);
    std::optional<QuantizerSpec> spec = blaming(id, rules_[id], [&] {
      return activation_spec(target_, rounds_attention(id) ? options : as_stream(id, options),
                             false);
    });
    if (!spec) return kNoQuantizer;
    spec->quantizer = "fixed";
    return add({graph_[id].name + ".probabilities", *spec, {0, 1}, /*spans_bounds=*/true});
  }

  int place_output(NodeId id) {
    const Wish& wish = wishes_[id];
    if (!wish.quantized) return kNoQuantizer;
    std::optional<QuantizerSpec> spec = blaming(id, wish.rule, [&] {
      const QuantizerOptions options = overlaid({.bits = constraints_[id].bits}, wish.options);
      return activation_spec(target_, wish.keeps_width ? options : as_stream(id, options),
                             bounds_[id].below > 0);
    });
    if (!spec) return kNoQuantizer;
    spec->start_step = wish.start_step;
    const std::optional<ValueRange>& fixed = constraints_[id].fixed_range;
    ActivationQuantizer quantizer = {graph_[id].name + ".output", *spec,
                                     fixed.value_or(bounds_[id]), fixed.has_value()};
    if (spec->method().tanh_weights && is_relu(graph_[id].activation())) {
      quantizer.bounds.above = 1;
      quantizer.spans_bounds = true;
    }
    // No gradient reaches the images, and a fixed range needs none.
    if ((id == 0 || quantizer.spans_bounds) &&
        (spec->method().learns_scale || spec->method().has_soft_rounding)) {
      quantizer.spec.quantizer = "fixed";
    }
    return add(std::move(quantizer));
  }

  int add(ActivationQuantizer quantizer) {
    placement_.quantizers.push_back(std::move(quantizer));
    return static_cast<int>(placement_.quantizers.size()) - 1;
  }

  const Graph& graph_;
  const QuantizationOptions& options_;
  const Target& target_;
  const GridConstraints& constraints_;
  std::vector<const Rule*> rules_;
  std::vector<ValueRange> bounds_;
  NodeId transformer_start_;
  std::vector<bool> is_stream_;
  std::vector<NodeId> owners_;  // The node whose quantizer each output has.
  std::vector<Wish> wishes_;
  Placement placement_;
};

}  // namespace

// The sums of wider operands would leave an int32 no room for a bias.
int Placement::bias_bits(const Graph& graph, NodeId id) const {
  const std::optional<QuantizerSpec>& weights = (*this)[id].weights;
  const int input = (*this)[graph[id].input()].output;
  const bool integer = weights && weights->bits <= 8 && input != kNoQuantizer &&
                       quantizers[input].spec.bits <= 8 &&
                       (numerics.folds_norm || graph[id].norm() == nullptr);
  return integer ? numerics.bias_bits : 0;
}

int Placement::activation_bits(NodeId id) const {
  const NodePlacement& placed = (*this)[id];
  int fewest = 0;
  for (const int index : {placed.borrows_output ? kNoQuantizer : placed.output, placed.inner}) {
    if (index == kNoQuantizer) continue;
    const int bits = quantizers[index].spec.bits;
    if (fewest == 0 || bits < fewest) fewest = bits;
  }
  return fewest;
}

Placement place_quantizers(const Graph& graph, const QuantizationOptions& options,
                           const GridConstraints& constraints) {
  return Placer(graph, options, constraints).place();
}

Placement place_quantizers(const Graph& graph, const QuantizationOptions& options) {
  return place_quantizers(graph, options, usual_constraints(graph, target_of(options)));
}

Placement no_quantizers(const Graph& graph) {
  return {.nodes = std::vector<NodePlacement>(graph.size())};
}

}  // namespace qat
