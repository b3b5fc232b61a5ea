#include "core/ops/operator.h"

namespace qat {
namespace {

class TokenSelect final : public Operator {
 public:
  explicit TokenSelect(const op::TokenSelect& select) : select_(select) {}

  [[nodiscard]] Forward forward(Operands inputs, const ForwardRequest& /*request*/) const override {
    return {part_of(inputs[0].stored).clone(at::MemoryFormat::Contiguous)};
  }

  [[nodiscard]] Gradients backward(const at::Tensor& gradient, Operands inputs,
                                   std::span<const at::Tensor> /*saved*/) const override {
    const at::Tensor all = gradient.new_zeros(inputs[0].stored.sizes());
    part_of(all).copy_(gradient);
    return {{all}};
  }

 private:
  [[nodiscard]] at::Tensor part_of(const at::Tensor& map) const {
    const at::Tensor tokens = map.flatten(1, 2).unsqueeze(1);
    return tokens.narrow(2, select_.first, select_.count_among(tokens.size(2)));
  }

  op::TokenSelect select_;
};

}  // namespace

template <>
std::unique_ptr<Operator> implement(const op::TokenSelect& kind, const OperatorSetup& /*setup*/) {
  return std::make_unique<TokenSelect>(kind);
}

}  // namespace qat
