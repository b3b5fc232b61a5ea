#include "core/ops/operator.h"

namespace qat {
namespace {

class LayerScale final : public Operator {
 public:
  explicit LayerScale(const OperatorSetup& setup) : gammas_(setup.parameters.front()) {}

  [[nodiscard]] Forward forward(Operands inputs, const ForwardRequest& /*request*/) const override {
    const at::Tensor& input = inputs[0].stored;
    return {input.mul(gammas_).to(input.scalar_type())};
  }

  [[nodiscard]] Gradients backward(const at::Tensor& gradient, Operands inputs,
                                   std::span<const at::Tensor> /*saved*/) const override {
    const Operand& input = inputs[0];
    const at::Tensor sums = gradient.to(at::kFloat).mul(input.stored).flatten(0, 2).sum(0);
    return {{gradient.mul_(gammas_)}, {input.to_real_units(sums)}};
  }

 private:
  at::Tensor gammas_;
};

}  // namespace

template <>
std::unique_ptr<Operator> implement(const op::LayerScale& /*kind*/, const OperatorSetup& setup) {
  return std::make_unique<LayerScale>(setup);
}

}  // namespace qat
