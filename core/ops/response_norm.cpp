#include <ATen/ops/constant_pad_nd.h>

#include "core/ops/operator.h"

namespace qat {
namespace {

// It computes in fp32 whatever is stored, and saves the base of each divisor.
class ResponseNorm final : public Operator {
 public:
  explicit ResponseNorm(const op::ResponseNorm& norm) : norm_(norm) {}

  [[nodiscard]] bool gives_real_values() const override { return true; }

  [[nodiscard]] Forward forward(Operands inputs, const ForwardRequest& /*request*/) const override {
    const at::Tensor input = inputs[0].real_floats();
    const at::Tensor bases = nearby_share(input.square()).add_(norm_.bias);
    return {bases.pow(-norm_.beta).mul_(input).to(inputs[0].stored.scalar_type()), {bases}};
  }

  [[nodiscard]] Gradients backward(const at::Tensor& gradient, Operands inputs,
                                   std::span<const at::Tensor> saved) const override {
    const at::Tensor input = inputs[0].real_floats();
    const at::Tensor direct = saved[0].pow(-norm_.beta).mul_(gradient);
    const at::Tensor by_bases = nearby_share(direct.mul(input).div_(saved[0]));
    return {{direct.addcmul_(input, by_bases, -2 * norm_.beta).to(gradient.scalar_type())}};
  }

 private:
  // Alpha times the mean over each channel's neighbours.
  [[nodiscard]] at::Tensor nearby_share(const at::Tensor& values) const {
    const at::Tensor padded = at::constant_pad_nd(values, {norm_.size / 2, norm_.size / 2});
    const int64_t channels = values.size(-1);
    const at::Tensor sums = padded.narrow(-1, 0, channels).clone(at::MemoryFormat::Contiguous);
    for (int64_t first = 1; first < norm_.size; ++first)
      sums.add_(padded.narrow(-1, first, channels));
    return sums.mul_(norm_.alpha / static_cast<double>(norm_.size));
  }

  op::ResponseNorm norm_;
};

}  // namespace

template <>
std::unique_ptr<Operator> implement(const op::ResponseNorm& kind, const OperatorSetup& /*setup*/) {
  return std::make_unique<ResponseNorm>(kind);
}

}  // namespace qat
