#pragma once

#include <optional>

#include "core/kernels/dense_kernels.h"
#include "core/kernels/window_kernels.h"
#include "core/ops/product.h"

namespace qat {

// One call of a convolution on a device's own kernels, depthwise or dense.
class OwnConvolution {
 public:
  // Nothing if `kernels`, which may be null, do not take it. It multiplies integers if the input is
  // on bytes and the weights are too, which those of a dead channel under live batch norm are not.
  // A step is stored as `unit`, unless a tensor is int16 already.
  static std::optional<OwnConvolution> of(const op::Conv& conv, const Operand& input,
                                          const at::Tensor& weights, Kernels* kernels,
                                          float unit = kCodeUnit);

  [[nodiscard]] bool is_dense_in_floats() const { return dense_ && !dense_->in_steps; }

  [[nodiscard]] at::Tensor forward(const Finishing& finishing) const;
  [[nodiscard]] ProductGradients backward(const at::Tensor& gradient) const;

 private:
  OwnConvolution(Kernels* kernels, const Operand& input, at::Tensor weights)
      : kernels_(kernels),
        input_(input.stored),
        weights_(std::move(weights)),
        wants_input_(input.needs_gradient) {}

  [[nodiscard]] bool convert_to_steps(float unit);

  Kernels* kernels_;
  at::Tensor input_;
  at::Tensor weights_;
  bool wants_input_;
  // It has one of these.
  std::optional<WindowShape> depthwise_;
  std::optional<DenseShape> dense_;
};

}  // namespace qat
