#pragma once

// How one tensor is quantized: a target's defaults with the recipe's options laid over it.

#include <optional>
#include <string>

#include "core/quant/methods.h"
#include "core/quant/options.h"

namespace qat {

struct QuantizerSpec {
  int bits = 8;
  Scheme scheme;
  bool per_channel = false;
  std::string quantizer = "fixed";
  std::string observer = "moving_average";
  int64_t start_step = 0;  // Counted from the start of QAT. Until then, training leaves it float.

  [[nodiscard]] const QuantizerMethod& method() const { return find_method(quantizer); }
};

// `top` wins where it sets something.
QuantizerOptions overlaid(QuantizerOptions bottom, const QuantizerOptions& top);

// These give nothing for a tensor that stays float. They throw InputError, with the cause and the
// remedy, for what the target cannot run.

struct WeightFacts {
  bool depthwise = false;
  bool full_range = false;  // Ignores the target's dense_weight_limit.
};
std::optional<QuantizerSpec> weight_spec(const Target& target, const QuantizerOptions& options,
                                         WeightFacts facts);

std::optional<QuantizerSpec> activation_spec(const Target& target, const QuantizerOptions& options,
                                             bool can_be_negative);

}  // namespace qat
