#include <ATen/ops/cat.h>

#include "core/ops/operator.h"

namespace qat {
namespace {

class Concat final : public Operator {
 public:
  [[nodiscard]] bool gives_real_values() const override { return true; }

  [[nodiscard]] Forward forward(Operands inputs, const ForwardRequest& /*request*/) const override {
    std::vector<at::Tensor> parts;
    for (const Operand& input : inputs) parts.push_back(input.real());
    return {at::cat(parts, 3).contiguous()};
  }

  [[nodiscard]] Gradients backward(const at::Tensor& gradient, Operands inputs,
                                   std::span<const at::Tensor> /*saved*/) const override {
    Gradients parts;
    int64_t first = 0;
    for (const Operand& input : inputs) {
      const int64_t channels = input.stored.size(3);
      // A slice that happens to be contiguous may not be aligned.
      parts.inputs.push_back(
          gradient.narrow(3, first, channels).clone(at::MemoryFormat::Contiguous));
      first += channels;
    }
    return parts;
  }
};

}  // namespace

template <>
std::unique_ptr<Operator> implement(const op::Concat& /*kind*/, const OperatorSetup& /*setup*/) {
  return std::make_unique<Concat>();
}

}  // namespace qat
