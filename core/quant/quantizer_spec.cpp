#include "core/quant/quantizer_spec.h"

#include <algorithm>

#include "core/base/error.h"

namespace qat {
namespace {

// With the codes of an unsigned integer.
QuantizerSpec choose(const Target& target, const SpecDefaults& defaults,
                     const QuantizerOptions& options, const char* tensors) {
  const QuantizerMethod& method =
      find_method(options.quantizer.value_or(std::string(target.quantizer)));
  const auto bits = static_cast<int>(options.bits.value_or(defaults.bits));
  const Scheme scheme = {
      .code_max = static_cast<float>((1 << bits) - 1),
      .symmetric = options.symmetric.value_or(defaults.symmetric || method.power_of_two),
      .power_of_two = options.power_of_two.value_or(defaults.power_of_two || method.power_of_two)};
  if (method.power_of_two && !(scheme.symmetric && scheme.power_of_two)) {
    throw InputError(
        "{} is for symmetric power-of-two scales. Leave those keys out, or use another quantizer",
        method.name);
  }
  if (bits > defaults.max_bits) {
    throw InputError("{} runs {} of at most {} bits. Use fewer, or {} to leave them float",
                     target.name, tensors, defaults.max_bits, kFloatBits);
  }
  const auto require = [&](bool demanded, bool given, const char* key) {
    if (!demanded || given || target.freedom == Freedom::kAny) return;
    throw InputError("{} runs only {} with {}: true. Leave that key out, or use target: custom",
                     target.name, tensors, key);
  };
  require(defaults.symmetric, scheme.symmetric, "symmetric");
  require(defaults.power_of_two, scheme.power_of_two, "power_of_two");
  return {.bits = bits,
          .scheme = scheme,
          .per_channel = options.per_channel.value_or(defaults.per_channel),
          .quantizer = std::string(method.name)};
}

// Where the target has only unsigned codes, the zero point stands in their middle.
void centre(Scheme& scheme, bool has_signed_codes) {
  const float half = (scheme.code_max + 1) / 2;
  if (has_signed_codes) {
    scheme.code_min -= half;
    scheme.code_max -= half;
  } else {
    scheme.zero_point = half;
  }
}

}  // namespace

QuantizerOptions overlaid(QuantizerOptions bottom, const QuantizerOptions& top) {
  const auto overlay = [&](auto member) {
    if (top.*member) bottom.*member = top.*member;
  };
  overlay(&QuantizerOptions::bits);
  overlay(&QuantizerOptions::symmetric);
  overlay(&QuantizerOptions::per_channel);
  overlay(&QuantizerOptions::power_of_two);
  overlay(&QuantizerOptions::quantizer);
  overlay(&QuantizerOptions::observer);
  return bottom;
}

std::optional<QuantizerSpec> weight_spec(const Target& target, const QuantizerOptions& options,
                                         WeightFacts facts) {
  if (options.bits == kFloatBits) return std::nullopt;
  QuantizerSpec spec = choose(target, target.weights, options, "weights");
  spec.observer = options.observer.value_or(std::string(spec.method().weight_observer));
  const bool depthwise_only = target.freedom == Freedom::kDepthwisePerChannel;
  if (spec.per_channel && !target.weights.per_channel &&
      (target.freedom == Freedom::kNone || (depthwise_only && !facts.depthwise))) {
    throw InputError("{} has one weight scale a layer{}. Remove per_channel{}", target.name,
                     depthwise_only ? ", except in depthwise ones" : "",
                     depthwise_only ? ", or set it in a rule with type: depthwise" : "");
  }
  Scheme& scheme = spec.scheme;
  if (!scheme.symmetric) return spec;
  centre(scheme, target.weights.symmetric);
  // Depthwise kernels widen to 16 bits before they multiply, so they never saturate.
  if (target.dense_weight_limit > 0 && spec.bits <= 8 && !facts.depthwise && !facts.full_range) {
    scheme.code_max = std::min(scheme.code_max, static_cast<float>(target.dense_weight_limit));
  }
  if (target.narrow_weights && spec.bits >= target.least_narrow_bits)
    scheme.code_min = 2 * scheme.zero_point - scheme.code_max;
  return spec;
}

std::optional<QuantizerSpec> activation_spec(const Target& target, const QuantizerOptions& options,
                                             bool can_be_negative) {
  if (options.bits == kFloatBits) return std::nullopt;
  SpecDefaults defaults = target.activations;
  defaults.symmetric |= target.wide_activations_are_symmetric && options.bits > 8;
  QuantizerSpec spec = choose(target, defaults, options, "activations");
  spec.observer = options.observer.value_or(std::string(spec.method().observer));
  if (spec.scheme.symmetric && (can_be_negative || !target.unsigned_after_relu)) {
    centre(spec.scheme, target.activations.symmetric || target.freedom == Freedom::kAny);
  }
  return spec;
}

}  // namespace qat
