#include "core/ops/operator.h"

namespace qat {
namespace {

// Its epilogue does all the work, and overwrites what it is given.
class Pointwise final : public Operator {
 public:
  [[nodiscard]] Forward forward(Operands inputs, const ForwardRequest& /*request*/) const override {
    return {inputs[0].stored.clone()};
  }

  [[nodiscard]] Gradients backward(const at::Tensor& gradient, Operands /*inputs*/,
                                   std::span<const at::Tensor> /*saved*/) const override {
    return {{gradient}};
  }
};

}  // namespace

template <>
std::unique_ptr<Operator> implement(const op::Pointwise& /*kind*/, const OperatorSetup& /*setup*/) {
  return std::make_unique<Pointwise>();
}

}  // namespace qat
