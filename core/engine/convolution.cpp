#include "core/engine/convolution.h"

#include <ATen/ops/convolution.h>
#include <ATen/ops/convolution_backward.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/max_pool2d_with_indices.h>
#include <ATen/ops/max_pool2d_with_indices_backward.h>

#include <array>

#include "core/kernels/element_type.h"

namespace qat {
namespace {

at::Tensor as_nchw(const at::Tensor& nhwc) { return nhwc.permute({0, 3, 1, 2}); }
at::Tensor as_nhwc(const at::Tensor& nchw) { return nchw.permute({0, 2, 3, 1}).contiguous(); }
at::Tensor as_rows(const at::Tensor& nhwc) { return nhwc.flatten(0, 2); }
std::array<int64_t, 2> both(int64_t value) { return {value, value}; }

// cuBLAS is as fast at these as cuDNN's best, and spends no seconds on finding out how.
bool is_matrix_product(const Node& node, const at::Tensor& input) {
  return node.op == Op::kLinear ||
         (input.is_cuda() && node.window.size == 1 && node.window.stride == 1 && node.groups == 1);
}

std::optional<WindowShape> own_shape(const Window& window, const at::Tensor& input,
                                     const WindowKernels* own) {
  if (own == nullptr || window.size != 3 || window.padding != 1 || window.stride > 2) {
    return std::nullopt;
  }
  const auto size = [&](int64_t dimension) { return static_cast<int32_t>(input.size(dimension)); };
  const WindowShape shape = {element_type(input.scalar_type()),  size(0), size(1), size(2), size(3),
                             static_cast<int32_t>(window.stride)};
  return own->takes(shape) ? std::optional(shape) : std::nullopt;
}

std::optional<WindowShape> own_shape(const Node& node, const at::Tensor& input,
                                     const WindowKernels* own) {
  const bool depthwise = node.groups == node.channels && node.groups == input.size(3);
  return own_shape(node.window, input, depthwise ? own : nullptr);
}

at::Tensor new_output(const WindowShape& shape, const at::TensorOptions& options) {
  return at::empty({shape.images, shape.output_height(), shape.output_width(), shape.channels},
                   options);
}

}  // namespace

at::Tensor convolve(const Node& node, const at::Tensor& input, const at::Tensor& weights,
                    WindowKernels* own) {
  if (is_matrix_product(node, input)) {
    return as_rows(input)
        .mm(weights.flatten(1).t())
        .view({input.size(0), input.size(1), input.size(2), node.channels});
  }
  if (const auto shape = own_shape(node, input, own)) {
    at::Tensor output = new_output(*shape, input.options());
    own->depthwise(*shape, input.data_ptr(), weights.data_ptr(), output.data_ptr());
    return output;
  }
  return as_nhwc(at::convolution(as_nchw(input), weights, std::nullopt, both(node.window.stride),
                                 both(node.window.padding), both(1), false, both(0), node.groups));
}

ConvolutionGradients convolve_backward(const Node& node, const at::Tensor& gradient,
                                       const at::Tensor& input, const at::Tensor& weights,
                                       bool wants_input, WindowKernels* own) {
  if (is_matrix_product(node, input)) {
    return {wants_input ? as_rows(gradient).mm(weights.flatten(1)).view_as(input) : at::Tensor(),
            as_rows(gradient).t().mm(as_rows(input))};
  }
  if (const auto shape = own_shape(node, input, own)) {
    ConvolutionGradients result = {input.new_empty(input.sizes()),
                                   input.new_empty({node.channels, 3, 3, 1})};
    own->depthwise_backward(*shape, input.data_ptr(), weights.data_ptr(), gradient.data_ptr(),
                            result.input.data_ptr(), result.weights.data_ptr());
    return result;
  }
  const auto [of_input, of_weights, of_bias] = at::convolution_backward(
      as_nchw(gradient), as_nchw(input), weights, std::nullopt, both(node.window.stride),
      both(node.window.padding), both(1), false, both(0), node.groups, {wants_input, true, false});
  return {wants_input ? as_nhwc(of_input) : at::Tensor(), as_nhwc(of_weights)};
}

Pooled max_pool(const Window& window, const at::Tensor& input, WindowKernels* own) {
  if (const auto shape = own_shape(window, input, own)) {
    Pooled pooled = {new_output(*shape, input.options()),
                     new_output(*shape, input.options().dtype(at::kByte))};
    own->max_pool(*shape, input.data_ptr(), pooled.values.data_ptr(),
                  pooled.positions.data_ptr<uint8_t>());
    return pooled;
  }
  const auto [values, positions] = at::max_pool2d_with_indices(
      as_nchw(input), both(window.size), both(window.stride), both(window.padding));
  return {as_nhwc(values), positions};
}

at::Tensor max_pool_backward(const Window& window, const at::Tensor& gradient,
                             const at::Tensor& input, const at::Tensor& positions,
                             WindowKernels* own) {
  if (const auto shape = own_shape(window, input, own)) {
    at::Tensor result = input.new_empty(input.sizes());
    own->max_pool_backward(*shape, gradient.data_ptr(), positions.data_ptr<uint8_t>(),
                           result.data_ptr());
    return result;
  }
  return as_nhwc(at::max_pool2d_with_indices_backward(
      as_nchw(gradient), as_nchw(input), both(window.size), both(window.stride),
      both(window.padding), both(1), false, positions));
}

}  // namespace qat
