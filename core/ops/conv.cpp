#include <ATen/ops/convolution.h>
#include <ATen/ops/convolution_backward.h>

#include "core/ops/own_convolution.h"
#include "core/ops/windows.h"

namespace qat {
namespace {

bool has_even_padding(const Window& window) {
  return window.height.padding_before == window.height.padding_after &&
         window.width.padding_before == window.width.padding_after;
}

// Takes the first that fits of a matrix product, our depthwise and dense kernels, and libtorch.
class Conv final : public Product {
 public:
  Conv(const op::Conv& conv, const OperatorSetup& setup)
      : Product(conv.weights, setup),
        conv_(conv),
        torch_window_(conv.window, has_even_padding(conv.window)),
        kernels_(setup.kernels) {}

  [[nodiscard]] bool takes_steps() const override {
    return is_centred_square(conv_.window) &&
           (conv_.groups == 1 || conv_.groups == conv_.weights.channels);
  }

 private:
  // cuBLAS is as fast at these as cuDNN's best, and spends no seconds on finding out how.
  [[nodiscard]] bool is_matrix_product(const at::Tensor& input) const {
    return input.is_cuda() && conv_.window == Window() && conv_.groups == 1;
  }

  // oneDNN's weight gradient of a strided 1x1 layer writes past its workspace if the input is
  // channels-last and has fewer channels than a vector. It then crashes, hangs or is wrong.
  [[nodiscard]] bool trips_onednn(const at::Tensor& input) const {
    constexpr int64_t kWidestVector = 16;
    const TorchWindow& w = torch_window_;
    return input.is_cpu() && conv_.window.area() == 1 && w.stride != TorchWindow::Pair{1, 1} &&
           w.padding == TorchWindow::Pair{0, 0} && input.size(3) / conv_.groups < kWidestVector;
  }

  [[nodiscard]] Forward multiply(const Operand& operand, const at::Tensor& weights,
                                 bool wants_moments) const override {
    if (is_matrix_product(operand.stored)) return {matrix_product(operand.stored, weights)};
    Operand read = operand;
    read.needs_gradient = false;
    if (const auto own = OwnConvolution::of(conv_, read, weights, kernels_)) {
      if (!wants_moments || kernels_->dense() == nullptr) return {own->forward({})};
      const at::Tensor moments = weights.new_empty({2, conv_.weights.channels}, at::kDouble);
      return {own->forward({.moments = moments.data_ptr<double>()}), {}, moments};
    }
    const TorchWindow& w = torch_window_;
    return {as_nhwc(at::convolution(w.padded(operand.widened()), weights, std::nullopt, w.stride,
                                    w.padding, w.dilation, false, {0, 0}, conv_.groups))};
  }

  [[nodiscard]] ProductGradients multiply_backward(const at::Tensor& gradient,
                                                   const Operand& operand,
                                                   const at::Tensor& weights) const override {
    const bool wants_input = operand.needs_gradient;
    if (is_matrix_product(operand.stored)) {
      return matrix_product_backward(gradient, operand.stored, weights, wants_input);
    }
    if (const auto own = OwnConvolution::of(conv_, operand, weights, kernels_)) {
      return own->backward(gradient);
    }
    const at::Tensor input = operand.widened();
    const TorchWindow& w = torch_window_;
    const at::Tensor padded = w.padded(input);
    const auto backward = [&](const at::Tensor& read, TorchWindow::Pair stride) {
      const auto [of_input, of_weights, of_bias] = at::convolution_backward(
          as_nchw(gradient), read, weights, std::nullopt, stride, w.padding, w.dilation, false,
          {0, 0}, conv_.groups, {wants_input, true, false});
      return ProductGradients{of_input, as_nhwc(of_weights)};
    };
    const auto strided = [&](const at::Tensor& map) {
      return map.slice(2, 0, std::nullopt, w.stride[0]).slice(3, 0, std::nullopt, w.stride[1]);
    };
    const bool strides_first = trips_onednn(input);
    auto [of_input, of_weights] =
        strides_first ? backward(strided(padded).contiguous(at::MemoryFormat::ChannelsLast), {1, 1})
                      : backward(padded, w.stride);
    if (!wants_input) return {{}, of_weights};
    if (strides_first) {
      const at::Tensor spread = padded.new_zeros(padded.sizes());
      strided(spread).copy_(of_input);
      of_input = spread;
    }
    return {w.unpadded(of_input), of_weights};
  }

  op::Conv conv_;
  TorchWindow torch_window_;
  Kernels* kernels_;
};

}  // namespace

template <>
std::unique_ptr<Operator> implement(const op::Conv& kind, const OperatorSetup& setup) {
  return std::make_unique<Conv>(kind, setup);
}

}  // namespace qat
