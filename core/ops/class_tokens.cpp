#include <ATen/ops/cat.h>

#include "core/ops/operator.h"

namespace qat {
namespace {

class ClassTokens final : public Operator {
 public:
  explicit ClassTokens(const OperatorSetup& setup) : tokens_(setup.parameters.front()) {}

  [[nodiscard]] bool gives_real_values() const override { return true; }

  [[nodiscard]] Forward forward(Operands inputs, const ForwardRequest& /*request*/) const override {
    const at::Tensor patches = inputs[0].real().flatten(1, 2);
    const at::Tensor own = tokens_.to(patches.scalar_type()).expand({patches.size(0), -1, -1});
    return {at::cat({own, patches}, 1).unsqueeze(1)};
  }

  [[nodiscard]] Gradients backward(const at::Tensor& gradient, Operands inputs,
                                   std::span<const at::Tensor> /*saved*/) const override {
    const int64_t count = tokens_.size(1);
    return {
        {gradient.slice(2, count).clone(at::MemoryFormat::Contiguous).view_as(inputs[0].stored)},
        {gradient.slice(2, 0, count).sum({0}, false, at::kFloat)}};
  }

 private:
  at::Tensor tokens_;
};

}  // namespace

template <>
std::unique_ptr<Operator> implement(const op::ClassTokens& /*kind*/, const OperatorSetup& setup) {
  return std::make_unique<ClassTokens>(setup);
}

}  // namespace qat
