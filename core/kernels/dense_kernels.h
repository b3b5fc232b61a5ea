#pragma once

#include <cstdint>

#include "core/kernels/finishing.h"

namespace qat {

// An ungrouped convolution of contiguous NHWC tensors, with an odd square window and a padding of
// half its size. Weights and their gradient are outputs x size x size x inputs.
struct DenseShape {
  int64_t images = 0;
  int64_t height = 0;  // Of the input.
  int64_t width = 0;
  int64_t inputs = 0;
  int64_t outputs = 0;
  int64_t size = 1;
  int64_t stride = 1;
  // The input and the weights are int16 steps of 8-bit grids, and not floats. The results are still
  // floats, as if each step had been stored as kCodeUnit.
  bool in_steps = false;
  bool may_round = false;  // Floats may be multiplied as bf16.

  [[nodiscard]] int64_t output_height() const { return (height - 1) / stride + 1; }
  [[nodiscard]] int64_t output_width() const { return (width - 1) / stride + 1; }
  [[nodiscard]] int64_t output_pixels() const { return images * output_height() * output_width(); }
  [[nodiscard]] int64_t fan_in() const { return size * size * inputs; }
};

// As far as a code of 8 bits can be from its zero point.
inline constexpr int kMostSteps = 255;

// The dense convolutions at which a device's own kernels beat libtorch's, which are the reference.
class DenseKernels {
 public:
  virtual ~DenseKernels() = default;

  [[nodiscard]] virtual bool takes(const DenseShape& shape, bool with_input_gradient) const = 0;

  // Whether all `values` are whole multiples of `unit`, of up to kMostSteps, which it then writes.
  virtual bool to_steps(const float* values, int64_t count, float unit, int16_t* steps) = 0;

  // Sums of steps are exact.
  virtual void forward(const DenseShape& shape, const void* input, const void* weights,
                       float* output, const Finishing& finishing) = 0;
  // With steps, it rounds the gradient to 16 bits: to bf16, or to integers on a scale of each
  // block's own. `input_gradient` may be null.
  virtual void backward(const DenseShape& shape, const void* input, const void* weights,
                        const float* gradient, float* input_gradient, float* weight_gradient) = 0;
};

}  // namespace qat
