#include "core/recipe/quantization_keys.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/quant/methods.h"
#include "core/quant/rules.h"
#include "core/recipe/blame.h"
#include "core/recipe/key_helpers.h"
#include "core/recipe/nested_values.h"

namespace qat::schema {
namespace {

constexpr auto kRoundingNames = names("half_even", "half_up", "half_away");
constexpr const char* kTargets = "the target's";

Value bits(int64_t& field) {
  Value value = integer(field, 2, kFloatBits);
  value.allowed = fmt::format("a whole number from 2 to 16, or {} for float", kFloatBits);
  value.read = [&field, read = value.read](const Node& node) {
    return read(node) && (field <= 16 || field == kFloatBits);
  };
  return value;
}

Value name_from(std::optional<std::string>& field, const std::vector<std::string>& choices) {
  return if_set(field, [choices](std::string& name) { return one_of(name, choices); });
}

Value layer_type_list(std::vector<std::string>& field) {
  Value value = texts(field);
  value.allowed = fmt::format("one or a list of: {}", fmt::join(layer_types(), ", "));
  value.read = [&field, read = value.read](const Node& node) {
    return read(node) && std::ranges::all_of(field, [](std::string& type) {
             return one_of(type, layer_types()).read({.kind = Node::Kind::kScalar, .text = type});
           });
  };
  return value;
}

Value bias_format(int& bias_bits) {
  constexpr std::array kBits = {0, 16, 32};
  return one_of(
      {"float", "int16", "int32"},
      [&bias_bits, kBits](size_t index) { bias_bits = kBits.at(index); },
      [&bias_bits] { return bias_bits == 0 ? "float" : fmt::format("int{}", bias_bits); });
}

Value spec_map(const std::string& prefix, Keys (*keys)(QuantizerOptions&), QuantizerOptions& spec) {
  return map_of(prefix, [keys, &spec] { return keys(spec); });
}

Value rule_map(Rule& rule, size_t index) {
  const std::string prefix = fmt::format("quantization.rules.{}", index);
  return map_of(prefix, [&rule, prefix] { return rule_keys(rule, prefix); });
}

void read_rule(const Node& node, std::vector<Rule>& rules) {
  const size_t index = rules.size();
  Rule& rule = rules.emplace_back();
  rule.origin = fmt::format("{}: quantization.rules.{}", node.origin, index);
  rule_map(rule, index).read(node);
  const QuantizerOptions unset;
  if (rule.exclude && (rule.weights != unset || rule.activations != unset || rule.inputs != unset ||
                       rule.start_step > 0)) {
    throw InputError("{} excludes its layers, so its other settings would do nothing. Remove them",
                     rule.origin);
  }
}

Value rule_list(std::vector<Rule>& rules) {
  return {.allowed = "a list of rules",
          .read =
              [&rules](const Node& node) {
                if (node.kind != Node::Kind::kList) return node.kind == Node::Kind::kNull;
                for (const Node& item : node.children) read_rule(item, rules);
                return true;
              },
          .write =
              [&rules] {
                std::vector<std::string> items;
                items.reserve(rules.size());
                for (Rule& rule : rules) items.push_back(rule_map(rule, items.size()).write());
                return fmt::format("[{}]", fmt::join(items, ", "));
              }};
}

Keys spec_keys(QuantizerOptions& spec, const std::vector<std::string>& observers) {
  return {
      {"bits", if_set(spec.bits, bits), "The width of a code.", kTargets},
      {"symmetric", if_set(spec.symmetric, boolean), "Fixes the zero point.", kTargets},
      {"power_of_two", if_set(spec.power_of_two, boolean), "Rounds scales up to powers of two.",
       kTargets},
      {"quantizer", name_from(spec.quantizer, method_names()), "How the range is trained.",
       "`quantization.quantizer`"},
      {"observer", name_from(spec.observer, observers),
       "What sets the range, or starts a learned one.", "the quantizer's"},
  };
}

Keys reconstruction_keys(QuantizationOptions& quantization) {
  return {{"steps", integer(quantization.reconstruction_steps, 0, kMaxCount), "For each block."}};
}

Keys budget_keys(Budget& budget) {
  return {{"size_mb", if_set(budget.size_mb, [](double& size) { return number(size, kPositive); }),
           "In millions of bytes."},
          {"top1_drop",
           if_set(budget.top1_drop, [](double& drop) { return number(drop, {.high = 100}); }),
           "In points."}};
}

void check_budget(const Recipe& recipe) {
  const QuantizationOptions& options = recipe.quantization;
  if (!options.budget.is_set()) return;
  const auto refuse_if = [&](bool holds, const std::string& cause) {
    if (holds) blaming(recipe, "quantization.budget", [&] { throw InputError("{}", cause); });
  };
  refuse_if(options.budget.size_mb && options.budget.top1_drop,
            "it has both size_mb and top1_drop. Keep one");
  refuse_if(options.weights.bits.has_value(),
            "it chooses the weights' bits, which quantization.weights.bits also sets. Remove one, "
            "or fix some layers' bits with rules");
  refuse_if(!recipe.exported.pack_weights,
            "fewer bits make no smaller file without export.pack_weights. Remove one of the two");
  refuse_if(!target_of(options).takes_packed_weights,
            fmt::format("{} stores every weight in a whole byte, so there is nothing to choose. "
                        "Remove the budget, or use another target",
                        options.target));
}

}  // namespace

Keys activation_keys(QuantizerOptions& spec) { return spec_keys(spec, observer_names()); }

Keys weight_keys(QuantizerOptions& spec) {
  Keys keys = spec_keys(spec, weight_observer_names());
  keys.push_back({"per_channel", if_set(spec.per_channel, boolean),
                  "A scale for each output channel, not one for the layer.", kTargets});
  return keys;
}

Keys rule_keys(Rule& rule, const std::string& prefix) {
  return {
      used_if(!rule.types.empty(),
              {"type", layer_type_list(rule.types),
               "`conv` includes `depthwise`; `pool` is average pooling.", "any"}),
      used_if(!rule.names.empty(),
              {"name", texts(rule.names), "Layer names, with `*`, `?` and `[0-3]` as in a shell.",
               "any"}),
      {"weights", spec_map(prefix + ".weights", weight_keys, rule.weights),
       "Laid over `quantization.weights`."},
      {"activations", spec_map(prefix + ".activations", activation_keys, rule.activations),
       "For what the layers compute, laid over `quantization.activations`."},
      {"inputs", spec_map(prefix + ".inputs", activation_keys, rule.inputs),
       "For what they read. It wins over the rule of the layer that computes it."},
      used_if(rule.exclude,
              {"exclude", boolean(rule.exclude),
               "Leaves the layers float. A tensor that another layer needs quantized still is."}),
      used_if(rule.start_step > 0,
              {"start_step", integer(rule.start_step, 0, kMaxCount),
               "Training leaves them float for so many steps of QAT. Validation does not."}),
  };
}

Keys custom_target_keys(Target& target) {
  Numerics& numerics = target.numerics;
  Coverage& coverage = target.coverage;
  return {
      {"rounding", one_of(numerics.rounding, kRoundingNames), "How activations break ties."},
      {"weight_rounding", one_of(numerics.weight_rounding, kRoundingNames), "How weights do."},
      {"bias", bias_format(numerics.bias_bits),
       "An integer one is in steps of input scale x weight scale."},
      {"short_biases", boolean(numerics.short_biases),
       "First rounds a layer's integer biases to 8 bits, on a power-of-two scale."},
      {"fold_bn", boolean(numerics.folds_norm),
       "Folds batch norm into the weights before rounding them."},
      {"narrow_weights", boolean(target.narrow_weights),
       "Symmetric weights leave out the lowest code."},
      {"unsigned_after_relu", boolean(target.unsigned_after_relu),
       "Symmetric activations that cannot be negative have no negative codes."},
      {"ends_keep_8_bits", boolean(target.ends_keep_8_bits),
       "The first and last layers, and what they read, have at least 8 bits."},
      {"other_operands", boolean(coverage.other_operands),
       "Quantizes all tensors between layers, not only what convolutions and linear layers read."},
      {"before_add", boolean(coverage.before_add),
       "Quantizes a convolution before a residual joins it."},
      {"before_activation", boolean(coverage.before_activation),
       "Quantizes a convolution before an activation other than ReLU and ReLU6."},
      {"logits", boolean(coverage.logits), "Quantizes the logits."},
      {"pooling_keeps_grid", boolean(coverage.pooling_keeps_grid),
       "Average pooling has the scale and zero point of its input."},
      {"stream_bits", bits(target.stream_bits),
       "In a transformer, the width of the residual stream, and of all else that no product "
       "reads."},
  };
}

Keys quantization_keys(QuantizationOptions& quantization) {
  return {
      {"target", one_of(quantization.target, target_names()),
       "The runtime that will run the int8 model."},
      used_if(
          quantization.target == kCustomTarget,
          {"custom",
           map_of("quantization.custom", [&] { return custom_target_keys(quantization.custom); }),
           "Describes the target `custom`.", "see below"}),
      {"quantizer", name_from(quantization.quantizer, method_names()),
       "How the ranges of weights and activations are trained.", kTargets},
      {"weights", spec_map("quantization.weights", weight_keys, quantization.weights),
       "For all layers."},
      {"activations",
       spec_map("quantization.activations", activation_keys, quantization.activations),
       "For all layers."},
      {"rules", rule_list(quantization.rules),
       "For some layers. Only the last that matches one counts."},
      {"calibration_images", integer(quantization.calibration_images, 1, kMaxCount),
       "How many training images set the activation ranges when QAT starts."},
      {"range_momentum", number(quantization.range_momentum, kPositiveToOne),
       "The weight of each step in the moving average of an activation's range."},
      {"range_lr", number(quantization.range_lr, {.high = 0.1}),
       "About the share of itself that a learned range moves in a step. It follows the schedule."},
      {"percentile", number(quantization.percentile, {.low = 90, .high = 100}),
       "That observer clips what lies beyond it, at each end."},
      {"full_range_weights", boolean(quantization.full_range_weights),
       "For `onnxruntime`: gives all weights the full 8 bits, which can saturate on x86 CPUs "
       "without VNNI."},
      {"attention", boolean(quantization.attention),
       "Also quantizes what attention's two products read: queries, keys, values and "
       "probabilities."},
      {"smooth_outliers", boolean(quantization.smooth_outliers),
       "When QAT starts, moves the outliers of a transformer's activations into the next weights."},
      {"equalize", boolean(quantization.equalize),
       "When QAT starts, rescales the channels between layers so that rounding costs the least."},
      {"clamp_outliers", boolean(quantization.clamp_outliers),
       "When QAT starts, clamps per-tensor weights that are far above their layer's median, as TI "
       "does."},
      {"compensate_rounding", boolean(quantization.compensate_rounding),
       "When QAT starts, chooses each layer's scales and codes by the error of its output, and "
       "pins "
       "its grid."},
      {"balance_rounding", boolean(quantization.balance_rounding),
       "When QAT starts, rounds weights so that their errors cancel in each kernel and channel."},
      {"correct_biases", boolean(quantization.correct_biases),
       "When QAT starts, takes the mean error of each layer's output off its biases."},
      {"reconstruct",
       map_of("quantization.reconstruct", [&] { return reconstruction_keys(quantization); }),
       "When QAT starts, learns each block's codes and scales for so many `steps`. 0 is off."},
      {"budget", map_of("quantization.budget", [&] { return budget_keys(quantization.budget); }),
       "Chooses 4 or 8 bits for each layer's weights, to meet `size_mb` of the deployed file or a "
       "`top1_drop` in points."},
      {"oscillation_dampening", number(quantization.oscillation_dampening, kNonNegative),
       "The final weight of a loss that pulls weights of up to 4 bits towards their codes. Try "
       "0.1."},
      {"oscillation_freezing", number(quantization.oscillation_freezing, {.high = 0.1}),
       "The final share of steps in which such a weight may turn before it is pinned. Try 0.01; 0 "
       "is off."},
  };
}

void check_quantization(const Recipe& recipe) {
  check_budget(recipe);
  const auto custom = recipe.origins.find("quantization.custom");
  if (custom != recipe.origins.end() && recipe.quantization.target != kCustomTarget) {
    throw InputError("{}: quantization.custom is set, but the target is {}. Set target: custom",
                     custom->second, recipe.quantization.target);
  }
  if (recipe.distillation.teacher && recipe.distillation.share == 0) {
    throw InputError("{}: distillation.teacher is set, but its share is 0. Set share, as in 0.5",
                     recipe.origins.at("distillation.teacher"));
  }
}

}  // namespace qat::schema
