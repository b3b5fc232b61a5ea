#pragma once

#include "core/kernels/cuda/context.cuh"
#include "core/kernels/kernels.h"

namespace qat::gpu {

// These are the members of Kernels with the same names.
void normalize(const Context& context, const Epilogue& epilogue, const BatchStatistics& norm,
               const SumExchange& exchange);
void forward(const Context& context, const Epilogue& epilogue, void* output);
void backward(const Context& context, const Epilogue& epilogue, const OutputGradient& gradient,
              const BatchStatistics* norm, const SumExchange& exchange);

// In ranges.cu.
void count_values(const Context& context, const Epilogue& epilogue, const Sample& sample);
void soften_gradient(const Context& context, const Epilogue& epilogue, void* gradient);
void sum_range_gradients(const Context& context, const Epilogue& epilogue, const void* gradient);

}  // namespace qat::gpu
