#include "core/kernels/reference/activation.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/gelu_backward.h>
#include <ATen/ops/hardsigmoid.h>
#include <ATen/ops/hardsigmoid_backward.h>
#include <ATen/ops/hardswish.h>
#include <ATen/ops/hardswish_backward.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/leaky_relu_backward.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/silu_backward.h>

#include <cmath>

namespace qat::reference {

at::Tensor activate(const at::Tensor& values, Activation activation, double leak) {
  switch (activation) {
    case Activation::kHardSwish:
      return at::hardswish(values);
    case Activation::kHardSigmoid:
      return at::hardsigmoid(values);
    case Activation::kLeakyRelu:
      return at::leaky_relu(values, leak);
    case Activation::kSilu:
      return at::silu(values);
    case Activation::kSigmoid:
      return values.sigmoid();
    case Activation::kGelu:
      return at::gelu(values, "tanh");
    case Activation::kErfGelu:
      return at::gelu(values);
    case Activation::kTanh:
      return values.tanh();
    case Activation::kNone:
      return values;
    case Activation::kRelu:
    case Activation::kRelu6:
      break;
  }
  return values.clamp(clamp_low(activation), clamp_high(activation));
}

at::Tensor activation_gradient(const at::Tensor& gradient, const at::Tensor& values,
                               Activation activation, double leak) {
  switch (activation) {
    case Activation::kHardSwish:
      return at::hardswish_backward(gradient, values);
    case Activation::kHardSigmoid:
      return at::hardsigmoid_backward(gradient, values);
    case Activation::kLeakyRelu:
      return at::leaky_relu_backward(gradient, values, leak, false);
    case Activation::kSilu:
      return at::silu_backward(gradient, values);
    case Activation::kSigmoid:
      return gradient * values.sigmoid() * (1 - values.sigmoid());
    case Activation::kGelu:
      return at::gelu_backward(gradient, values, "tanh");
    case Activation::kErfGelu:
      return at::gelu_backward(gradient, values);
    case Activation::kTanh:
      return gradient * (1 - values.tanh().square());
    case Activation::kNone:
    case Activation::kRelu:
    case Activation::kRelu6:
      break;
  }
  return gradient * (values > clamp_low(activation)) * (values < clamp_high(activation));
}

at::Tensor round_to_integers(const at::Tensor& values, Rounding rounding) {
  if (rounding == Rounding::kHalfEven) return values.round();
  if (rounding == Rounding::kHalfUp) return (values + 0.5).floor_();
  return (values.abs() + 0.5).floor_().copysign_(values);
}

at::Tensor soft_rounding_slope(const at::Tensor& positions, const at::Tensor& lowest,
                               const at::Tensor& highest) {
  constexpr double kAlpha = 0.4;
  const double steepness = std::log(2 / kAlpha - 1);
  const at::Tensor soft = (steepness * (positions - positions.floor() - 0.5)).tanh();
  return steepness / (2 * (1 - kAlpha)) * (1 - soft.square()) * (positions >= lowest) *
         (positions <= highest);
}

}  // namespace qat::reference
