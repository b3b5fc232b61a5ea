#include "core/ops/product.h"

namespace qat {
namespace {

class Linear final : public Product {
 public:
  using Product::Product;

 private:
  [[nodiscard]] at::Tensor multiply(const at::Tensor& input,
                                    const at::Tensor& weights) const override {
    return matrix_product(input, weights);
  }

  [[nodiscard]] ProductGradients multiply_backward(const at::Tensor& gradient,
                                                   const at::Tensor& input,
                                                   const at::Tensor& weights,
                                                   bool wants_input) const override {
    return matrix_product_backward(gradient, input, weights, wants_input);
  }
};

}  // namespace

template <>
std::unique_ptr<Operator> implement(const op::Linear& kind, const OperatorSetup& setup) {
  return std::make_unique<Linear>(kind.weights, setup);
}

}  // namespace qat
