#pragma once

#include "core/kernels/cpu/cpu_kernels.h"
#include "core/kernels/dense_kernels.h"

namespace qat::cpu {

// Takes all layers of steps. Of float ones it takes those that Winograd's method speeds up, and 1x1
// layers and stems, which have few operations for each byte and gain from being read once.
// With AMX it takes the wide ones that it may round, too.
class CpuDenseKernels final : public DenseKernels {
 public:
  explicit CpuDenseKernels(InstructionSet instructions) : instructions_(instructions) {}

  [[nodiscard]] bool takes(const DenseShape& shape, bool with_input_gradient) const override;

  bool to_steps(const float* values, int64_t count, float unit, int16_t* steps) override;
  void forward(const DenseShape& shape, const void* input, const void* weights, float* output,
               const Finishing& finishing) override;
  void backward(const DenseShape& shape, const void* input, const void* weights,
                const float* gradient, float* input_gradient, float* weight_gradient) override;

 private:
  [[nodiscard]] bool uses_amx(const DenseShape& shape) const;

  InstructionSet instructions_;
};

}  // namespace qat::cpu
