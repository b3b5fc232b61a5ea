#pragma once

// How one tensor is quantized: a target's format with the recipe's options laid over it.

#include <optional>
#include <string>

#include "core/quant/methods.h"
#include "core/quant/options.h"

namespace qat {

struct Coding {
  int bits = 8;
  Scheme scheme;
  bool per_channel = false;
  std::string quantizer = "fixed";
  std::string observer = "moving_average";
  int64_t start_step = 0;  // Counted from the start of QAT. Until then, training leaves it float.

  [[nodiscard]] const Method& method() const { return find_method(quantizer); }
};

// `top` wins where it sets something.
CodingOptions overlaid(CodingOptions bottom, const CodingOptions& top);

// These give nothing for a tensor that stays float. They throw InputError, with the cause and the
// remedy, for what the target cannot run.

struct WeightFacts {
  bool depthwise = false;
  bool full_range = false;  // Ignores the target's dense_weight_limit.
};
std::optional<Coding> weight_coding(const Target& target, const CodingOptions& options,
                                    WeightFacts facts);

std::optional<Coding> activation_coding(const Target& target, const CodingOptions& options,
                                        bool can_be_negative);

}  // namespace qat
