#include "core/ops/operator.h"

namespace qat {
namespace {

class GlobalAveragePool final : public Operator {
 public:
  [[nodiscard]] Forward forward(Operands inputs, const ForwardRequest& /*request*/) const override {
    return {inputs[0].stored.mean({1, 2}, true)};
  }

  [[nodiscard]] Gradients backward(const at::Tensor& gradient, Operands inputs,
                                   std::span<const at::Tensor> /*saved*/) const override {
    const at::Tensor& input = inputs[0].stored;
    return {{gradient.div_(input.size(1) * input.size(2)).expand_as(input).contiguous()}};
  }
};

}  // namespace

template <>
std::unique_ptr<Operator> implement(const op::GlobalAveragePool& /*kind*/,
                                    const OperatorSetup& /*setup*/) {
  return std::make_unique<GlobalAveragePool>();
}

}  // namespace qat
