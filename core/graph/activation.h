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

constexpr bool is_relu(Activation activation) {
  return activation == Activation::kRelu || activation == Activation::kRelu6;
}

constexpr bool is_gelu(Activation activation) {
  return activation == Activation::kGelu || activation == Activation::kErfGelu;
}

// Its results lie in 0..1.
constexpr bool is_gate(Activation activation) {
  return activation == Activation::kSigmoid || activation == Activation::kHardSigmoid;
}

// The clamp that an activation is. A curved one has none.
constexpr float clamp_low(Activation activation) {
  return is_relu(activation) ? 0 : -std::numeric_limits<float>::infinity();
}

constexpr float clamp_high(Activation activation) {
  return activation == Activation::kRelu6 ? 6 : std::numeric_limits<float>::infinity();
}

}  // namespace qat
