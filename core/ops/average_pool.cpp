#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/avg_pool2d_backward.h>

#include "core/ops/operator.h"
#include "core/ops/windows.h"

namespace qat {
namespace {

class AveragePool final : public Operator {
 public:
  explicit AveragePool(const Window& window)
      : window_(window), torch_window_(window, window.has_plain_padding()) {}

  [[nodiscard]] Forward forward(Operands inputs, const ForwardRequest& /*request*/) const override {
    const TorchWindow& w = torch_window_;
    return {as_nhwc(at::avg_pool2d(w.padded(inputs[0].stored), w.size, w.stride, w.padding,
                                   window_.ceil_mode, window_.counts_padding))};
  }

  [[nodiscard]] Gradients backward(const at::Tensor& gradient, Operands inputs,
                                   std::span<const at::Tensor> /*saved*/) const override {
    const TorchWindow& w = torch_window_;
    return {{w.unpadded(at::avg_pool2d_backward(as_nchw(gradient), w.padded(inputs[0].stored),
                                                w.size, w.stride, w.padding, window_.ceil_mode,
                                                window_.counts_padding, std::nullopt))}};
  }

 private:
  Window window_;
  TorchWindow torch_window_;
};

}  // namespace

template <>
std::unique_ptr<Operator> implement(const op::AveragePool& kind, const OperatorSetup& /*setup*/) {
  return std::make_unique<AveragePool>(kind.window);
}

}  // namespace qat
