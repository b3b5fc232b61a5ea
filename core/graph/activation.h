#pragma once

#include <cstdint>
#include <limits>

namespace qat {

enum class Activation : uint8_t {
  kNone,
  kRelu,
  kRelu6,
  kHardSwish,
  kHardSigmoid,  // clamp(x / 6 + 1 / 2, 0, 1)
  kLeakyRelu,
  kSilu,
  kSigmoid,
  kGelu,  // In its tanh form.
  kTanh,
  kErfGelu,  // The exact one.
};

// More than a clamp, so that a quantizer's own clipping cannot stand in for it.
constexpr bool is_curved(Activation activation) { return activation > Activation::kRelu6; }

// The clamp that an activation is. A curved one has none.
constexpr float clamp_low(Activation activation) {
  const bool is_relu = activation == Activation::kRelu || activation == Activation::kRelu6;
  return is_relu ? 0 : -std::numeric_limits<float>::infinity();
}

constexpr float clamp_high(Activation activation) {
  return activation == Activation::kRelu6 ? 6 : std::numeric_limits<float>::infinity();
}

}  // namespace qat
