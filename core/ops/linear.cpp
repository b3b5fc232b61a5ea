#include "core/ops/product.h"

namespace qat {
namespace {

class Linear final : public Product {
 public:
  using Product::Product;

 private:
  [[nodiscard]] Forward multiply(const Operand& input, const at::Tensor& weights,
                                 bool /*wants_moments*/) const override {
    return {matrix_product(input.stored, weights)};
  }

  [[nodiscard]] ProductGradients multiply_backward(const at::Tensor& gradient, const Operand& input,
                                                   const at::Tensor& weights) const override {
    return matrix_product_backward(gradient, input.stored, weights, input.needs_gradient);
  }
};

}  // namespace

template <>
std::unique_ptr<Operator> implement(const op::Linear& kind, const OperatorSetup& setup) {
  return std::make_unique<Linear>(kind.weights, setup);
}

}  // namespace qat
