#include <ATen/ops/_prelu_kernel.h>
#include <ATen/ops/_prelu_kernel_backward.h>

#include "core/ops/operator.h"

namespace qat {
namespace {

// It commutes with a scale, so it works on the stored values as they are. It does so in fp32, which
// leaves the slopes unrounded.
class PRelu final : public Operator {
 public:
  explicit PRelu(const OperatorSetup& setup) : slopes_(setup.parameters.front()) {}

  [[nodiscard]] Forward forward(Operands inputs, const ForwardRequest& /*request*/) const override {
    const at::Tensor& input = inputs[0].stored;
    return {at::_prelu_kernel(input.to(at::kFloat), slopes_).to(input.scalar_type())};
  }

  [[nodiscard]] Gradients backward(const at::Tensor& gradient, Operands inputs,
                                   std::span<const at::Tensor> /*saved*/) const override {
    const Operand& input = inputs[0];
    const auto [of_input, of_slopes] =
        at::_prelu_kernel_backward(gradient.to(at::kFloat), input.stored.to(at::kFloat), slopes_);
    return {{of_input.to(gradient.scalar_type())},
            {input.to_real_units(of_slopes.sum_to_size(slopes_.sizes()))}};
  }

 private:
  at::Tensor slopes_;
};

}  // namespace

template <>
std::unique_ptr<Operator> implement(const op::PRelu& /*kind*/, const OperatorSetup& setup) {
  return std::make_unique<PRelu>(setup);
}

}  // namespace qat
