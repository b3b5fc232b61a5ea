#pragma once

// Convolution and pooling. Activations are contiguous NHWC, and weights have PyTorch's shape
// with channels last. libtorch computes whatever `own` does not take, and all of it if that is
// null.

#include <ATen/core/Tensor.h>

#include "core/graph/graph.h"
#include "core/kernels/kernels.h"

namespace qat {

// For a convolution or a linear node.
at::Tensor convolve(const Node& node, const at::Tensor& input, const at::Tensor& weights,
                    Kernels* own);

struct ConvolutionGradients {
  at::Tensor input;    // May be undefined unless it was asked for.
  at::Tensor weights;  // Contiguous, with channels last.
};

ConvolutionGradients convolve_backward(const Node& node, const at::Tensor& gradient,
                                       const at::Tensor& input, const at::Tensor& weights,
                                       bool wants_input, Kernels* own);

struct Pooled {
  at::Tensor values;
  at::Tensor positions;  // For max_pool_backward() with the same `own`.
};

Pooled max_pool(const Window& window, const at::Tensor& input, Kernels* own);
at::Tensor max_pool_backward(const Window& window, const at::Tensor& gradient,
                             const at::Tensor& input, const at::Tensor& positions, Kernels* own);

at::Tensor average_pool(const Window& window, const at::Tensor& input);
at::Tensor average_pool_backward(const Window& window, const at::Tensor& gradient,
                                 const at::Tensor& input);

}  // namespace qat
