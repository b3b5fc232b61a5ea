#include "core/ops/product.h"

#include <ATen/ops/arange.h>

namespace qat {
namespace {

at::Tensor as_rows(const at::Tensor& nhwc) { return nhwc.flatten(0, 2); }

}  // namespace

at::Tensor dropout_mask(const at::Tensor& keys, int layer, int64_t features, double probability) {
  // A 32-bit integer hash, in int64 so that no product overflows.
  constexpr int64_t kLow32 = 0xffffffff;
  constexpr int64_t kMultiplier = 0x45d9f3b;
  const int64_t first = layer * features;
  const at::Tensor bits = keys.bitwise_and(kLow32).unsqueeze(1).add(
      at::arange(first, first + features, keys.options()), kMultiplier);
  for (int round = 0; round < 2; ++round) {
    bits.bitwise_and_(kLow32).bitwise_xor_(bits.bitwise_right_shift(16)).mul_(kMultiplier);
  }
  return bits.bitwise_and_(kLow32).ge(static_cast<int64_t>(probability * 0x1p32));
}

at::Tensor matrix_product(const at::Tensor& input, const at::Tensor& weights) {
  return as_rows(input)
      .mm(weights.flatten(1).t())
      .view({input.size(0), input.size(1), input.size(2), weights.size(0)});
}

ProductGradients matrix_product_backward(const at::Tensor& gradient, const at::Tensor& input,
                                         const at::Tensor& weights, bool wants_input) {
  return {wants_input ? as_rows(gradient).mm(weights.flatten(1)).view_as(input) : at::Tensor(),
          as_rows(gradient).t().mm(as_rows(input))};
}

// A mask keeps the input on its grid, so dropout's factor goes on the product.
Forward Product::forward(Operands inputs, const ForwardRequest& request) const {
  Operand input = inputs[0];
  const at::Tensor& keys = request.dropout_keys;
  if (!keys.defined() || dropout_ == 0) return multiply(input, weights_, request.moments);
  const at::Tensor mask =
      dropout_mask(keys, id_, input.stored[0].numel(), dropout_).view_as(input.stored);
  input.stored = input.stored.mul(mask);
  return {multiply(input, weights_, false).result.div_(1 - dropout_), {input.stored, mask}};
}

Gradients Product::backward(const at::Tensor& gradient, Operands inputs,
                            std::span<const at::Tensor> saved) const {
  Operand input = inputs[0];
  const bool was_masked = !saved.empty();
  if (was_masked) {
    gradient.div_(1 - dropout_);
    input.stored = saved[0];
  }
  const auto [of_input, of_weights] = multiply_backward(gradient, input, weights_);
  if (was_masked && input.needs_gradient) of_input.mul_(saved[1]);
  return {{of_input}, {of_weights}};
}

}  // namespace qat
