#include "core/ops/operator.h"

namespace qat {
namespace {

class Multiply final : public Operator {
 public:
  [[nodiscard]] Forward forward(Operands inputs, const ForwardRequest& /*request*/) const override {
    const at::Tensor& map = inputs[0].stored;
    return {map.mul(inputs[1].real().expand_as(map)).contiguous()};
  }

  [[nodiscard]] Gradients backward(const at::Tensor& gradient, Operands inputs,
                                   std::span<const at::Tensor> /*saved*/) const override {
    const Operand& map = inputs[0];
    const Operand& gate = inputs[1];
    const at::Tensor of_gate =
        map.to_real_units(gradient.mul(map.stored).sum_to_size(gate.stored.sizes()));
    return {{gradient.mul_(gate.real()), of_gate.contiguous()}};
  }
};

}  // namespace

template <>
std::unique_ptr<Operator> implement(const op::Multiply& /*kind*/, const OperatorSetup& /*setup*/) {
  return std::make_unique<Multiply>();
}

}  // namespace qat
