#pragma once

// The operators that libtorch provides. Activations are contiguous NHWC, and weights have
// PyTorch's shape with channels last.

#include <ATen/core/Tensor.h>

#include "core/graph/graph.h"

namespace qat {

// For a convolution or a linear node.
at::Tensor convolve(const Node& node, const at::Tensor& input, const at::Tensor& weights);

struct ConvolutionGradients {
  at::Tensor input;    // Undefined unless it was asked for.
  at::Tensor weights;  // Contiguous, with channels last.
};

ConvolutionGradients convolve_backward(const Node& node, const at::Tensor& gradient,
                                       const at::Tensor& input, const at::Tensor& weights,
                                       bool wants_input);

struct Pooled {
  at::Tensor values;
  at::Tensor positions;
};

Pooled max_pool(const Window& window, const at::Tensor& input);
at::Tensor max_pool_backward(const Window& window, const at::Tensor& gradient,
                             const at::Tensor& input, const at::Tensor& positions);

}  // namespace qat
