#include "core/ops/operator.h"

namespace qat {
namespace {

class Positions final : public Operator {
 public:
  explicit Positions(const OperatorSetup& setup) : positions_(setup.parameters.front()) {}

  [[nodiscard]] bool gives_real_values() const override { return true; }

  [[nodiscard]] Forward forward(Operands inputs, const ForwardRequest& /*request*/) const override {
    const at::Tensor tokens = inputs[0].real_floats().flatten(1, 2);
    return {tokens.add(positions_).to(inputs[0].stored.scalar_type()).unsqueeze(1)};
  }

  [[nodiscard]] Gradients backward(const at::Tensor& gradient, Operands inputs,
                                   std::span<const at::Tensor> /*saved*/) const override {
    return {{gradient.view_as(inputs[0].stored)}, {gradient.sum({0}, false, at::kFloat)}};
  }

 private:
  at::Tensor positions_;
};

}  // namespace

template <>
std::unique_ptr<Operator> implement(const op::Positions& /*kind*/, const OperatorSetup& setup) {
  return std::make_unique<Positions>(setup);
}

}  // namespace qat
