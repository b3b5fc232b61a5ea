#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/quant/grid.h"

namespace qat {

inline constexpr int64_t kFloatBits = 32;

// How a target codes weights or activations, unless the recipe says otherwise.
struct SpecDefaults {
  int bits = 8;
  int max_bits = 8;
  bool symmetric = false;
  bool per_channel = false;
  bool power_of_two = false;
};

// What a runtime computes from the codes.
struct Numerics {
  Rounding rounding = Rounding::kHalfEven;
  Rounding weight_rounding = Rounding::kHalfEven;
  int bias_bits = 32;         // In steps of input scale x weight scale. 0: float.
  bool short_biases = false;  // They are first rounded as short_bias() does.
  bool folds_norm = true;
};

// Which tensors are quantized, besides those that convolutions and linear layers read.
struct Coverage {
  bool other_operands = true;     // Of additions, products, concatenations and pooling.
  bool before_add = true;         // A convolution's result, before a residual joins it.
  bool before_activation = true;  // The same, before an activation that is more than a clamp.
  bool logits = true;
  bool pooling_keeps_grid = false;
};

// Which of its SpecDefaults a recipe may change, besides the bits.
enum class Freedom : uint8_t {
  kNone,  // A symmetric, per-tensor or power-of-two spec must stay so.
  kDepthwisePerChannel,
  kPerChannel,
  kAny,
};

// A way to quantize, and the backend that deploys the result.
struct Target {
  std::string_view name;
  SpecDefaults weights;
  SpecDefaults activations;
  std::string_view quantizer = "fixed";
  Freedom freedom = Freedom::kNone;
  bool narrow_weights = false;      // Symmetric weights leave out the lowest code.
  int least_narrow_bits = 8;        // Runtimes hold fewer in a byte, where that code does no harm.
  bool unsigned_after_relu = true;  // Symmetric activations that cannot be negative.
  bool wide_activations_are_symmetric = false;  // Those of over 8 bits.
  // The largest code of weights that some CPUs multiply with a saturating instruction. 0: any.
  int dense_weight_limit = 0;
  bool ends_keep_8_bits = false;     // The first and last layers, and what they read.
  bool takes_packed_weights = true;  // Its file can hold 4-bit codes two a byte.
  Numerics numerics;
  Coverage coverage;
  // In a transformer, the width of its residual stream and of all else that no product reads.
  int64_t stream_bits = kFloatBits;
  std::string_view backend = "qdq";  // Its name in core/backends/registry.h.
};

inline constexpr std::string_view kCustomTarget = "custom";

std::vector<std::string> target_names();

// Throws InputError if `name` is not one of target_names().
const Target& find_target(std::string_view name);

}  // namespace qat
