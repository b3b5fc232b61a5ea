#include "core/ops/own_convolution.h"

namespace qat {
namespace {

// To our kernels, which multiply integers, it is a 1x1 convolution.
class TokenLinear final : public Product {
 public:
  TokenLinear(const Weights& weights, const OperatorSetup& setup)
      : Product(weights, setup), conv_{weights}, kernels_(setup.kernels) {}

  [[nodiscard]] bool takes_steps() const override { return true; }

 private:
  // Of floats, libtorch's matrix product is the faster, unless ours may round them.
  [[nodiscard]] std::optional<OwnConvolution> own(const Operand& input,
                                                  const at::Tensor& weights) const {
    if (!input.is_on_bytes && !input.may_round) return std::nullopt;
    return OwnConvolution::of(conv_, input, weights, kernels_);
  }

  [[nodiscard]] Forward multiply(const Operand& input, const at::Tensor& weights,
                                 bool /*wants_moments*/) const override {
    if (const auto product = own(input, weights)) return {product->forward({})};
    return {matrix_product(input.widened(), weights)};
  }

  [[nodiscard]] ProductGradients multiply_backward(const at::Tensor& gradient, const Operand& input,
                                                   const at::Tensor& weights) const override {
    if (const auto product = own(input, weights)) return product->backward(gradient);
    return matrix_product_backward(gradient, input.widened(), weights, input.needs_gradient);
  }

  op::Conv conv_;
  Kernels* kernels_;
};

}  // namespace

template <>
std::unique_ptr<Operator> implement(const op::TokenLinear& kind, const OperatorSetup& setup) {
  return std::make_unique<TokenLinear>(kind.weights, setup);
}

}  // namespace qat
