#include <ATen/ops/max_pool2d_with_indices.h>
#include <ATen/ops/max_pool2d_with_indices_backward.h>

#include "core/ops/operator.h"
#include "core/ops/windows.h"

namespace qat {
namespace {

// It saves the position of each maximum.
class MaxPool final : public Operator {
 public:
  MaxPool(const Window& window, Kernels* kernels)
      : window_(window),
        torch_window_(window, window.has_plain_padding(), -kInfinity),
        kernels_(window.height.size == 3 ? kernels : nullptr) {}

  [[nodiscard]] Forward forward(Operands inputs, const ForwardRequest& /*request*/) const override {
    const at::Tensor& input = inputs[0].stored;
    if (const auto shape = window_shape(window_, input, kernels_)) {
      const at::Tensor maxima = input.new_empty(output_sizes(*shape));
      const at::Tensor positions = input.new_empty(output_sizes(*shape), at::kByte);
      kernels_->windows()->max_pool(*shape, input.data_ptr(), maxima.data_ptr(),
                                    positions.data_ptr<uint8_t>());
      return {maxima, {positions}};
    }
    const TorchWindow& w = torch_window_;
    const auto [maxima, positions] = at::max_pool2d_with_indices(
        w.padded(input), w.size, w.stride, w.padding, w.dilation, window_.ceil_mode);
    return {as_nhwc(maxima), {positions}};
  }

  [[nodiscard]] Gradients backward(const at::Tensor& gradient, Operands inputs,
                                   std::span<const at::Tensor> saved) const override {
    const at::Tensor& input = inputs[0].stored;
    const at::Tensor& positions = saved[0];
    if (const auto shape = window_shape(window_, input, kernels_)) {
      const at::Tensor result = input.new_empty(input.sizes());
      kernels_->windows()->max_pool_backward(*shape, gradient.data_ptr(),
                                             positions.data_ptr<uint8_t>(), result.data_ptr());
      return {{result}};
    }
    const TorchWindow& w = torch_window_;
    return {{w.unpadded(at::max_pool2d_with_indices_backward(
        as_nchw(gradient), w.padded(input), w.size, w.stride, w.padding, w.dilation,
        window_.ceil_mode, positions))}};
  }

 private:
  Window window_;
  TorchWindow torch_window_;
  Kernels* kernels_;
};

}  // namespace

template <>
std::unique_ptr<Operator> implement(const op::MaxPool& kind, const OperatorSetup& setup) {
  return std::make_unique<MaxPool>(kind.window, setup.kernels);
}

}  // namespace qat
