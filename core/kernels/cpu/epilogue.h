#pragma once

#include "core/kernels/cpu/cpu_kernels.h"

namespace qat::cpu {

// These are the members of Kernels with the same names.
void normalize(InstructionSet instructions, const Epilogue& epilogue, const BatchStatistics& norm,
               const SumExchange& exchange);
void forward(InstructionSet instructions, const Epilogue& epilogue, void* output);
void backward(InstructionSet instructions, const Epilogue& epilogue, const OutputGradient& gradient,
              const BatchStatistics* norm, const SumExchange& exchange);

// In ranges.cpp.
void count_values(InstructionSet instructions, const Epilogue& epilogue, const Sample& sample);
void soften_gradient(InstructionSet instructions, const Epilogue& epilogue, float* gradient);
void sum_range_gradients(InstructionSet instructions, const Epilogue& epilogue,
                         const float* gradient);

}  // namespace qat::cpu
