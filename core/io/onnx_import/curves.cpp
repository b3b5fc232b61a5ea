#include "core/io/onnx_import/curves.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace qat::onnx_import {
namespace {

// Well above the rounding of an exporter's float constants.
constexpr double kTolerance = 1e-5;

bool follows(const Curve& curve, Nonlinearity function) {
  return std::ranges::equal(curve, identity_curve(), [&](double value, double x) {
    const double wanted = value_at(function, x);
    return std::abs(value - wanted) <= kTolerance * std::max(1.0, std::abs(wanted));
  });
}

}  // namespace

double value_at(const Nonlinearity& function, double x) {
  const double ramp = std::clamp(x / 6 + 0.5, 0.0, 1.0);
  switch (function.activation) {
    case Activation::kNone:
      break;
    case Activation::kRelu:
      return std::max(x, 0.0);
    case Activation::kRelu6:
      return std::clamp(x, 0.0, 6.0);
    case Activation::kHardSwish:
      return x * ramp;
    case Activation::kHardSigmoid:
      return ramp;
    case Activation::kLeakyRelu:
      return x < 0 ? function.leak * x : x;
    case Activation::kSilu:
      return x / (1 + std::exp(-x));
    case Activation::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case Activation::kGelu:
      return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
    case Activation::kErfGelu:
      return x * (1 + std::erf(x / std::numbers::sqrt2)) / 2;
    case Activation::kTanh:
      return std::tanh(x);
  }
  return x;
}

const Curve& identity_curve() {
  static constexpr Curve kPoints = {
      -1,   -0x1p20, -100, -12,   -8,   -6.1,  -5.9, -5,   -4,  -3.5, -3.1, -2.9, -2.5,  -2,
      -1.5, -0.75,   -0.5, -0.25, -0.1, -0.03, 0,    0.03, 0.1, 0.25, 0.5,  0.75, 1,     1.5,
      2,    2.5,     2.9,  3.1,   3.5,  4,     5,    5.9,  6.1, 8,    12,   100,  0x1p20};
  return kPoints;
}

std::optional<Nonlinearity> recognize(const Curve& curve) {
  using enum Activation;
  for (const Activation activation :
       {kNone, kRelu, kRelu6, kHardSwish, kHardSigmoid, kSilu, kSigmoid, kGelu, kErfGelu, kTanh}) {
    if (follows(curve, Nonlinearity{activation})) return Nonlinearity{activation};
  }
  const Nonlinearity leaky = {kLeakyRelu, curve.front() / identity_curve().front()};
  if (leaky.leak > 0 && leaky.leak < 1 && follows(curve, leaky)) return leaky;
  return std::nullopt;
}

}  // namespace qat::onnx_import
