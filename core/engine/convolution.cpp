#include "core/engine/convolution.h"

#include <ATen/ops/convolution.h>
#include <ATen/ops/convolution_backward.h>
#include <ATen/ops/max_pool2d_with_indices.h>
#include <ATen/ops/max_pool2d_with_indices_backward.h>

#include <array>

namespace qat {
namespace {

at::Tensor as_nchw(const at::Tensor& nhwc) { return nhwc.permute({0, 3, 1, 2}); }
at::Tensor as_nhwc(const at::Tensor& nchw) { return nchw.permute({0, 2, 3, 1}).contiguous(); }
at::Tensor as_rows(const at::Tensor& nhwc) { return nhwc.flatten(0, 2); }
std::array<int64_t, 2> both(int64_t value) { return {value, value}; }

bool is_matrix_product(const Node& node) {
  static const bool mm = getenv("QAT_MM") != nullptr;
  return node.op == Op::kLinear ||
         (mm && node.window.size == 1 && node.window.stride == 1 && node.groups == 1);
}

}  // namespace

at::Tensor convolve(const Node& node, const at::Tensor& input, const at::Tensor& weights) {
  if (is_matrix_product(node)) {
    return as_rows(input)
        .mm(weights.flatten(1).t())
        .view({input.size(0), input.size(1), input.size(2), node.channels});
  }
  return as_nhwc(at::convolution(as_nchw(input), weights, std::nullopt, both(node.window.stride),
                                 both(node.window.padding), both(1), false, both(0), node.groups));
}

ConvolutionGradients convolve_backward(const Node& node, const at::Tensor& gradient,
                                       const at::Tensor& input, const at::Tensor& weights,
                                       bool wants_input) {
  if (is_matrix_product(node)) {
    return {wants_input ? as_rows(gradient).mm(weights.flatten(1)).view_as(input) : at::Tensor(),
            as_rows(gradient).t().mm(as_rows(input))};
  }
  const auto [of_input, of_weights, of_bias] = at::convolution_backward(
      as_nchw(gradient), as_nchw(input), weights, std::nullopt, both(node.window.stride),
      both(node.window.padding), both(1), false, both(0), node.groups, {wants_input, true, false});
  return {wants_input ? as_nhwc(of_input) : at::Tensor(), as_nhwc(of_weights)};
}

Pooled max_pool(const Window& window, const at::Tensor& input) {
  const auto [values, positions] = at::max_pool2d_with_indices(
      as_nchw(input), both(window.size), both(window.stride), both(window.padding));
  return {as_nhwc(values), positions};
}

at::Tensor max_pool_backward(const Window& window, const at::Tensor& gradient,
                             const at::Tensor& input, const at::Tensor& positions) {
  return as_nhwc(at::max_pool2d_with_indices_backward(
      as_nchw(gradient), as_nchw(input), both(window.size), both(window.stride),
      both(window.padding), both(1), false, positions));
}

}  // namespace qat
