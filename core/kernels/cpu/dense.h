#pragma once

#include "core/kernels/cpu/cpu_kernels.h"
#include "core/kernels/dense_kernels.h"

namespace qat::cpu {

// Takes what winograd.h does, and 1x1 layers and stems. Those have few operations for each byte, so
// they gain most from reading their tensors once and in place.
class CpuDenseKernels final : public DenseKernels {
 public:
  explicit CpuDenseKernels(InstructionSet instructions) : instructions_(instructions) {}

  [[nodiscard]] bool takes(const DenseShape& shape, bool with_input_gradient) const override;

  void forward(const DenseShape& shape, const float* input, const float* weights,
               float* output) override;
  void backward(const DenseShape& shape, const float* input, const float* weights,
                const float* gradient, float* input_gradient, float* weight_gradient) override;

 private:
  InstructionSet instructions_;
};

}  // namespace qat::cpu
