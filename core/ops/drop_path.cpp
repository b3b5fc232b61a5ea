#include "core/ops/product.h"

namespace qat {
namespace {

// It saves each image's factor.
class DropPath final : public Operator {
 public:
  DropPath(double probability, NodeId id) : probability_(probability), id_(id) {}

  [[nodiscard]] Forward forward(Operands inputs, const ForwardRequest& request) const override {
    const at::Tensor& input = inputs[0].stored;
    if (!request.dropout_keys.defined()) return {input.clone()};
    const at::Tensor stays = dropout_mask(request.dropout_keys, id_, 1, probability_);
    const at::Tensor factors =
        stays.to(input.scalar_type()).div_(1 - probability_).view({-1, 1, 1, 1});
    return {input.mul(factors), {factors}};
  }

  [[nodiscard]] Gradients backward(const at::Tensor& gradient, Operands /*inputs*/,
                                   std::span<const at::Tensor> saved) const override {
    return {{saved.empty() ? gradient : gradient.mul_(saved[0])}};
  }

 private:
  double probability_;
  NodeId id_;
};

}  // namespace

template <>
std::unique_ptr<Operator> implement(const op::DropPath& kind, const OperatorSetup& setup) {
  return std::make_unique<DropPath>(kind.probability, setup.id);
}

}  // namespace qat
