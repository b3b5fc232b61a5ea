#pragma once

#include "core/kernels/arguments.h"
#include "core/kernels/finishing.h"

namespace qat {

// A square window with a padding of half its size, over contiguous NHWC tensors of `type`.
struct WindowShape {
  ElementType type = ElementType::kFloat32;
  int32_t images = 0;
  int32_t height = 0;  // Of the input.
  int32_t width = 0;
  int32_t channels = 0;
  int32_t stride = 1;        // 1 or 2.
  int32_t size = 3;          // 3; or for a convolution 5, or 7 at a stride of 1.
  bool reads_steps = false;  // A convolution's input is as Epilogue::writes_steps leaves it.

  [[nodiscard]] QAT_HOST_DEVICE int32_t output_height() const { return (height - 1) / stride + 1; }
  [[nodiscard]] QAT_HOST_DEVICE int32_t output_width() const { return (width - 1) / stride + 1; }
};

// The windowed operators for which libtorch's kernels are far from a device's memory bandwidth.
// libtorch's are their reference.
class WindowKernels {
 public:
  virtual ~WindowKernels() = default;

  [[nodiscard]] virtual bool takes(const WindowShape& shape) const = 0;

  // Weights and their gradient are channels x size x size.
  virtual void depthwise(const WindowShape& shape, const void* input, const void* weights,
                         void* output, const Finishing& finishing) = 0;
  virtual void depthwise_backward(const WindowShape& shape, const void* input, const void* weights,
                                  const void* gradient, void* input_gradient,
                                  void* weight_gradient) = 0;

  // `positions` says where in its window each output was first found, from 0 to 8.
  virtual void max_pool(const WindowShape& shape, const void* input, void* output,
                        uint8_t* positions) = 0;
  virtual void max_pool_backward(const WindowShape& shape, const void* gradient,
                                 const uint8_t* positions, void* input_gradient) = 0;
};

}  // namespace qat
