#include "core/ops/windows.h"

#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/avg_pool2d_backward.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/convolution.h>
#include <ATen/ops/convolution_backward.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/max_pool2d_with_indices.h>
#include <ATen/ops/max_pool2d_with_indices_backward.h>

#include <array>

#include "core/kernels/dense_kernels.h"
#include "core/kernels/element_type.h"
#include "core/kernels/window_kernels.h"

namespace qat {
namespace {

at::Tensor as_nchw(const at::Tensor& nhwc) { return nhwc.permute({0, 3, 1, 2}); }
at::Tensor as_nhwc(const at::Tensor& nchw) { return nchw.permute({0, 2, 3, 1}).contiguous(); }
at::Tensor as_rows(const at::Tensor& nhwc) { return nhwc.flatten(0, 2); }

// A window as libtorch takes it. Padding that it cannot express is added to the input instead.
class Geometry {
 public:
  using Pair = std::array<int64_t, 2>;

  Geometry(const Window& window, Op op)
      : size{window.height.size, window.width.size},
        stride{window.height.stride, window.width.stride},
        padding{window.height.padding_before, window.width.padding_before},
        dilation{window.height.dilation, window.width.dilation},
        fill_(op == Op::kMaxPool ? -kInfinity : 0) {
    const Pair after = {window.height.padding_after, window.width.padding_after};
    if (after == padding &&
        (op == Op::kConv || (2 * after[0] <= size[0] && 2 * after[1] <= size[1]))) {
      return;
    }
    margins_ = {padding[1], after[1], padding[0], after[0]};
    padding = {0, 0};
  }

  // From NHWC to NCHW.
  [[nodiscard]] at::Tensor padded(const at::Tensor& input) const {
    return margins_.empty() ? as_nchw(input) : at::constant_pad_nd(as_nchw(input), margins_, fill_);
  }

  // And back.
  [[nodiscard]] at::Tensor unpadded(const at::Tensor& gradient) const {
    if (margins_.empty()) return as_nhwc(gradient);
    return as_nhwc(gradient.slice(3, margins_[0], gradient.size(3) - margins_[1])
                       .slice(2, margins_[2], gradient.size(2) - margins_[3]));
  }

  Pair size;
  Pair stride;
  Pair padding;
  Pair dilation;

 private:
  std::vector<int64_t> margins_;
  float fill_;
};

// cuBLAS is as fast at these as cuDNN's best, and spends no seconds on finding out how.
bool is_matrix_product(const Node& node, const at::Tensor& input) {
  return node.op == Op::kLinear || (input.is_cuda() && node.window == Window() && node.groups == 1);
}

// As "same" padding gives it.
bool is_centred_square(const Window& window) {
  const int64_t size = window.height.size;
  return size % 2 == 1 && window == square_window(size, window.height.stride, size / 2);
}

std::optional<WindowShape> window_shape(const Window& window, const at::Tensor& input,
                                        Kernels* own) {
  const int64_t side = window.height.size;
  const int64_t stride = window.height.stride;
  if (own == nullptr || own->windows() == nullptr || !is_centred_square(window) || stride > 2 ||
      (side != 3 && side != 5)) {
    return std::nullopt;
  }
  const auto size = [&](int64_t dimension) { return static_cast<int32_t>(input.size(dimension)); };
  const WindowShape shape = {element_type(input.scalar_type()),
                             size(0),
                             size(1),
                             size(2),
                             size(3),
                             static_cast<int32_t>(stride),
                             static_cast<int32_t>(side)};
  return own->windows()->takes(shape) ? std::optional(shape) : std::nullopt;
}

std::optional<WindowShape> pool_shape(const Window& window, const at::Tensor& input, Kernels* own) {
  return window_shape(window, input, window.height.size == 3 ? own : nullptr);
}

std::optional<WindowShape> depthwise_shape(const Node& node, const at::Tensor& input,
                                           Kernels* own) {
  const bool depthwise = node.groups == node.channels && node.groups == input.size(3);
  return window_shape(node.window, input, depthwise ? own : nullptr);
}

std::optional<DenseShape> dense_shape(const Node& node, const at::Tensor& input,
                                      bool with_input_gradient, Kernels* own) {
  if (own == nullptr || own->dense() == nullptr || node.groups != 1 ||
      !is_centred_square(node.window)) {
    return std::nullopt;
  }
  const DenseShape shape = {input.size(0),
                            input.size(1),
                            input.size(2),
                            input.size(3),
                            node.channels,
                            node.window.height.size,
                            node.window.height.stride};
  return own->dense()->takes(shape, with_input_gradient) ? std::optional(shape) : std::nullopt;
}

at::Tensor new_output(const WindowShape& shape, const at::TensorOptions& options) {
  return at::empty({shape.images, shape.output_height(), shape.output_width(), shape.channels},
                   options);
}

}  // namespace

at::Tensor convolve(const Node& node, const at::Tensor& input, const at::Tensor& weights,
                    Kernels* own) {
  if (is_matrix_product(node, input)) {
    return as_rows(input)
        .mm(weights.flatten(1).t())
        .view({input.size(0), input.size(1), input.size(2), node.channels});
  }
  if (const auto shape = depthwise_shape(node, input, own)) {
    at::Tensor output = new_output(*shape, input.options());
    own->windows()->depthwise(*shape, input.data_ptr(), weights.data_ptr(), output.data_ptr());
    return output;
  }
  if (const auto shape = dense_shape(node, input, false, own)) {
    at::Tensor output = input.new_empty(
        {shape->images, shape->output_height(), shape->output_width(), shape->outputs});
    own->dense()->forward(*shape, input.data_ptr<float>(), weights.data_ptr<float>(),
                          output.data_ptr<float>());
    return output;
  }
  const Geometry g(node.window, Op::kConv);
  return as_nhwc(at::convolution(g.padded(input), weights, std::nullopt, g.stride, g.padding,
                                 g.dilation, false, {0, 0}, node.groups));
}

ConvolutionGradients convolve_backward(const Node& node, const at::Tensor& gradient,
                                       const at::Tensor& input, const at::Tensor& weights,
                                       bool wants_input, Kernels* own) {
  if (is_matrix_product(node, input)) {
    return {wants_input ? as_rows(gradient).mm(weights.flatten(1)).view_as(input) : at::Tensor(),
            as_rows(gradient).t().mm(as_rows(input))};
  }
  if (const auto shape = depthwise_shape(node, input, own)) {
    ConvolutionGradients result = {input.new_empty(input.sizes()),
                                   input.new_empty({node.channels, shape->size, shape->size, 1})};
    own->windows()->depthwise_backward(*shape, input.data_ptr(), weights.data_ptr(),
                                       gradient.data_ptr(), result.input.data_ptr(),
                                       result.weights.data_ptr());
    return result;
  }
  if (const auto shape = dense_shape(node, input, wants_input, own)) {
    ConvolutionGradients result = {
        wants_input ? input.new_empty(input.sizes()) : at::Tensor(),
        input.new_empty({shape->outputs, shape->size, shape->size, shape->inputs})};
    own->dense()->backward(
        *shape, input.data_ptr<float>(), weights.data_ptr<float>(), gradient.data_ptr<float>(),
        wants_input ? result.input.data_ptr<float>() : nullptr, result.weights.data_ptr<float>());
    return result;
  }
  const Geometry g(node.window, Op::kConv);
  const auto [of_input, of_weights, of_bias] = at::convolution_backward(
      as_nchw(gradient), g.padded(input), weights, std::nullopt, g.stride, g.padding, g.dilation,
      false, {0, 0}, node.groups, {wants_input, true, false});
  return {wants_input ? g.unpadded(of_input) : at::Tensor(), as_nhwc(of_weights)};
}

Pooled max_pool(const Window& window, const at::Tensor& input, Kernels* own) {
  if (const auto shape = pool_shape(window, input, own)) {
    Pooled pooled = {new_output(*shape, input.options()),
                     new_output(*shape, input.options().dtype(at::kByte))};
    own->windows()->max_pool(*shape, input.data_ptr(), pooled.values.data_ptr(),
                             pooled.positions.data_ptr<uint8_t>());
    return pooled;
  }
  const Geometry g(window, Op::kMaxPool);
  const auto [values, positions] = at::max_pool2d_with_indices(
      g.padded(input), g.size, g.stride, g.padding, g.dilation, window.ceil_mode);
  return {as_nhwc(values), positions};
}

at::Tensor max_pool_backward(const Window& window, const at::Tensor& gradient,
                             const at::Tensor& input, const at::Tensor& positions, Kernels* own) {
  if (const auto shape = pool_shape(window, input, own)) {
    at::Tensor result = input.new_empty(input.sizes());
    own->windows()->max_pool_backward(*shape, gradient.data_ptr(), positions.data_ptr<uint8_t>(),
                                      result.data_ptr());
    return result;
  }
  const Geometry g(window, Op::kMaxPool);
  return g.unpadded(at::max_pool2d_with_indices_backward(as_nchw(gradient), g.padded(input), g.size,
                                                         g.stride, g.padding, g.dilation,
                                                         window.ceil_mode, positions));
}

at::Tensor average_pool(const Window& window, const at::Tensor& input) {
  const Geometry g(window, Op::kAveragePool);
  return as_nhwc(at::avg_pool2d(g.padded(input), g.size, g.stride, g.padding, window.ceil_mode,
                                window.counts_padding));
}

at::Tensor average_pool_backward(const Window& window, const at::Tensor& gradient,
                                 const at::Tensor& input) {
  const Geometry g(window, Op::kAveragePool);
  return g.unpadded(at::avg_pool2d_backward(as_nchw(gradient), g.padded(input), g.size, g.stride,
                                            g.padding, window.ceil_mode, window.counts_padding,
                                            std::nullopt));
}

}  // namespace qat
