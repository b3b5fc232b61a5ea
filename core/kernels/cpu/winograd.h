#pragma once

// 3x3 convolutions of stride 1 by Winograd's F(2x2, 3x3), with 4/9 of the multiplications. Its only
// factors are powers of two, so small sums of codes stay exact.

#include "core/kernels/cpu/cpu_kernels.h"
#include "core/kernels/dense_kernels.h"

namespace qat::cpu::winograd {

bool is_faster(const DenseShape& shape);

// As in DenseKernels.
void forward(InstructionSet instructions, const DenseShape& shape, const float* input,
             const float* weights, float* output);
void backward(InstructionSet instructions, const DenseShape& shape, const float* input,
              const float* weights, const float* gradient, float* input_gradient,
              float* weight_gradient);

}  // namespace qat::cpu::winograd
