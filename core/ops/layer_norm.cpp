#include <ATen/ops/native_layer_norm.h>
#include <ATen/ops/native_layer_norm_backward.h>

#include "core/ops/operator.h"

namespace qat {
namespace {

// It computes in fp32 whatever is stored, and saves each pixel's mean and inverse deviation.
class LayerNorm final : public Operator {
 public:
  LayerNorm(double eps, const OperatorSetup& setup)
      : eps_(eps), scales_(setup.parameters.at(0)), shifts_(setup.parameters.at(1)) {}

  [[nodiscard]] bool gives_real_values() const override { return true; }

  [[nodiscard]] Forward forward(Operands inputs, const ForwardRequest& /*request*/) const override {
    const auto [result, means, inverse_deviations] =
        at::native_layer_norm(inputs[0].real_floats(), scales_.sizes(), scales_, shifts_, eps_);
    return {result.to(inputs[0].stored.scalar_type()), {means, inverse_deviations}};
  }

  [[nodiscard]] Gradients backward(const at::Tensor& gradient, Operands inputs,
                                   std::span<const at::Tensor> saved) const override {
    const auto [of_input, of_scales, of_shifts] = at::native_layer_norm_backward(
        gradient.to(at::kFloat), inputs[0].real_floats(), scales_.sizes(), saved[0], saved[1],
        scales_, shifts_, {true, true, true});
    return {{of_input.to(gradient.scalar_type())}, {of_scales, of_shifts}};
  }

 private:
  double eps_;
  at::Tensor scales_;
  at::Tensor shifts_;
};

}  // namespace

template <>
std::unique_ptr<Operator> implement(const op::LayerNorm& kind, const OperatorSetup& setup) {
  return std::make_unique<LayerNorm>(kind.eps, setup);
}

}  // namespace qat
