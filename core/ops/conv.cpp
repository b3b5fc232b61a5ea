#include <ATen/ops/convolution.h>
#include <ATen/ops/convolution_backward.h>

#include "core/kernels/dense_kernels.h"
#include "core/ops/product.h"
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
        window_(conv.window),
        torch_window_(window_, has_even_padding(window_)),
        outputs_(conv.weights.channels),
        groups_(conv.groups),
        kernels_(setup.kernels) {}

 private:
  // cuBLAS is as fast at these as cuDNN's best, and spends no seconds on finding out how.
  [[nodiscard]] bool is_matrix_product(const at::Tensor& input) const {
    return input.is_cuda() && window_ == Window() && groups_ == 1;
  }

  // oneDNN's weight gradient of a strided 1x1 layer writes past its workspace if the input is
  // channels-last and has fewer channels than a vector. It then crashes, hangs or is wrong.
  [[nodiscard]] bool trips_onednn(const at::Tensor& input) const {
    constexpr int64_t kWidestVector = 16;
    const TorchWindow& w = torch_window_;
    return input.is_cpu() && window_.area() == 1 && w.stride != TorchWindow::Pair{1, 1} &&
           w.padding == TorchWindow::Pair{0, 0} && input.size(3) / groups_ < kWidestVector;
  }

  [[nodiscard]] std::optional<WindowShape> depthwise_shape(const at::Tensor& input) const {
    const bool is_depthwise = groups_ == outputs_ && groups_ == input.size(3);
    return is_depthwise ? window_shape(window_, input, kernels_) : std::nullopt;
  }

  [[nodiscard]] std::optional<DenseShape> dense_shape(const at::Tensor& input,
                                                      bool with_input_gradient) const {
    if (kernels_ == nullptr || kernels_->dense() == nullptr || groups_ != 1 ||
        !is_centred_square(window_)) {
      return std::nullopt;
    }
    const DenseShape shape = {input.size(0),        input.size(1), input.size(2),
                              input.size(3),        outputs_,      window_.height.size,
                              window_.height.stride};
    return kernels_->dense()->takes(shape, with_input_gradient) ? std::optional(shape)
                                                                : std::nullopt;
  }

  [[nodiscard]] at::Tensor multiply(const at::Tensor& input,
                                    const at::Tensor& weights) const override {
    if (is_matrix_product(input)) return matrix_product(input, weights);
    if (const auto shape = depthwise_shape(input)) {
      at::Tensor output = input.new_empty(output_sizes(*shape));
      kernels_->windows()->depthwise(*shape, input.data_ptr(), weights.data_ptr(),
                                     output.data_ptr());
      return output;
    }
    if (const auto shape = dense_shape(input, false)) {
      at::Tensor output = input.new_empty(
          {shape->images, shape->output_height(), shape->output_width(), shape->outputs});
      kernels_->dense()->forward(*shape, input.data_ptr<float>(), weights.data_ptr<float>(),
                                 output.data_ptr<float>());
      return output;
    }
    const TorchWindow& w = torch_window_;
    return as_nhwc(at::convolution(w.padded(input), weights, std::nullopt, w.stride, w.padding,
                                   w.dilation, false, {0, 0}, groups_));
  }

  [[nodiscard]] ProductGradients multiply_backward(const at::Tensor& gradient,
                                                   const at::Tensor& input,
                                                   const at::Tensor& weights,
                                                   bool wants_input) const override {
    if (is_matrix_product(input)) {
      return matrix_product_backward(gradient, input, weights, wants_input);
    }
    if (const auto shape = depthwise_shape(input)) {
      ProductGradients result = {input.new_empty(input.sizes()),
                                 input.new_empty({outputs_, shape->size, shape->size, 1})};
      kernels_->windows()->depthwise_backward(*shape, input.data_ptr(), weights.data_ptr(),
                                              gradient.data_ptr(), result.input.data_ptr(),
                                              result.weights.data_ptr());
      return result;
    }
    if (const auto shape = dense_shape(input, wants_input)) {
      ProductGradients result = {
          wants_input ? input.new_empty(input.sizes()) : at::Tensor(),
          input.new_empty({shape->outputs, shape->size, shape->size, shape->inputs})};
      kernels_->dense()->backward(
          *shape, input.data_ptr<float>(), weights.data_ptr<float>(), gradient.data_ptr<float>(),
          wants_input ? result.input.data_ptr<float>() : nullptr, result.weights.data_ptr<float>());
      return result;
    }
    const TorchWindow& w = torch_window_;
    const at::Tensor padded = w.padded(input);
    const auto backward = [&](const at::Tensor& read, TorchWindow::Pair stride) {
      const auto [of_input, of_weights, of_bias] = at::convolution_backward(
          as_nchw(gradient), read, weights, std::nullopt, stride, w.padding, w.dilation, false,
          {0, 0}, groups_, {wants_input, true, false});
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

  Window window_;
  TorchWindow torch_window_;
  int64_t outputs_;
  int64_t groups_;
  Kernels* kernels_;
};

}  // namespace

template <>
std::unique_ptr<Operator> implement(const op::Conv& kind, const OperatorSetup& setup) {
  return std::make_unique<Conv>(kind, setup);
}

}  // namespace qat
