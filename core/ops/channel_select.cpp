#include <ATen/ops/tensor.h>

#include "core/ops/operator.h"

namespace qat {
namespace {

class ChannelSelect final : public Operator {
 public:
  ChannelSelect(const op::ChannelSelect& select, at::Device device)
      : selection_(at::tensor(select.selection, at::kLong).to(device)) {}

  [[nodiscard]] Forward forward(Operands inputs, const ForwardRequest& /*request*/) const override {
    return {inputs[0].stored.index_select(3, selection_)};
  }

  [[nodiscard]] Gradients backward(const at::Tensor& gradient, Operands inputs,
                                   std::span<const at::Tensor> /*saved*/) const override {
    const at::Tensor& input = inputs[0].stored;
    return {{input.new_zeros(input.sizes()).index_copy_(3, selection_, gradient)}};
  }

 private:
  at::Tensor selection_;
};

}  // namespace

template <>
std::unique_ptr<Operator> implement(const op::ChannelSelect& kind, const OperatorSetup& setup) {
  return std::make_unique<ChannelSelect>(kind, setup.device);
}

}  // namespace qat
