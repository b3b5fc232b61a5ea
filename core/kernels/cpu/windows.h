#pragma once

#include "core/kernels/cpu/cpu_kernels.h"
#include "core/kernels/window_kernels.h"

namespace qat::cpu {

// Its convolutions are in depthwise.cpp, and its pooling in max_pool.cpp.
class CpuWindowKernels final : public WindowKernels {
 public:
  explicit CpuWindowKernels(InstructionSet instructions) : instructions_(instructions) {}

  [[nodiscard]] bool takes(const WindowShape& shape) const override;

  void depthwise(const WindowShape& shape, const void* input, const void* weights, void* output,
                 const Finishing& finishing) override;
  void depthwise_backward(const WindowShape& shape, const void* input, const void* weights,
                          const void* gradient, void* input_gradient,
                          void* weight_gradient) override;

  void max_pool(const WindowShape& shape, const void* input, void* output,
                uint8_t* positions) override;
  void max_pool_backward(const WindowShape& shape, const void* gradient, const uint8_t* positions,
                         void* input_gradient) override;

 private:
  InstructionSet instructions_;
};

}  // namespace qat::cpu
