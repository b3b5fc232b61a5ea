#pragma once

#include <cstdint>

namespace qat {

// An ungrouped convolution of contiguous NHWC floats, with an odd square window and a padding of
// half its size. Weights and their gradient are outputs x size x size x inputs.
struct DenseShape {
  int64_t images = 0;
  int64_t height = 0;  // Of the input.
  int64_t width = 0;
  int64_t inputs = 0;
  int64_t outputs = 0;
  int64_t size = 1;
  int64_t stride = 1;

  [[nodiscard]] int64_t output_height() const { return (height - 1) / stride + 1; }
  [[nodiscard]] int64_t output_width() const { return (width - 1) / stride + 1; }
  [[nodiscard]] int64_t output_pixels() const { return images * output_height() * output_width(); }
  [[nodiscard]] int64_t fan_in() const { return size * size * inputs; }
};

// The dense convolutions at which a device's own kernels beat libtorch's, which are the reference.
class DenseKernels {
 public:
  virtual ~DenseKernels() = default;

  [[nodiscard]] virtual bool takes(const DenseShape& shape, bool with_input_gradient) const = 0;

  virtual void forward(const DenseShape& shape, const float* input, const float* weights,
                       float* output) = 0;
  // `input_gradient` may be null.
  virtual void backward(const DenseShape& shape, const float* input, const float* weights,
                        const float* gradient, float* input_gradient, float* weight_gradient) = 0;
};

}  // namespace qat
