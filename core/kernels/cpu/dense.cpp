#include "core/kernels/cpu/dense.h"

#include <atomic>

#include "core/kernels/cpu/convolution.h"
#include "core/kernels/cpu/integer_gradients.h"
#include "core/kernels/cpu/patches.h"

namespace qat::cpu {
namespace {

constexpr int64_t kMostStemInputs = 4;
// The sum of so many products of steps fits 32 bits.
constexpr int64_t kMostTerms = INT32_MAX / (kMostSteps * kMostSteps);

// Thinner layers wait for memory, behind which the vector kernels hide their work better.
constexpr int64_t kFewestAmxTerms = 96;
constexpr int64_t kFewestAmxOutputs = 48;

template <class Use>
void with_layer(InstructionSet instructions, const DenseShape& shape, const void* input,
                const void* weights, const Use& use) {
  const auto as = [&]<class T>(T) {
    use(Convolution<T>{instructions, shape, static_cast<const T*>(input),
                       static_cast<const T*>(weights)});
  };
  if (shape.in_steps) return as(int16_t());
  as(float());
}

}  // namespace

int gradient_bits_for(InstructionSet instructions, const int16_t* steps, int64_t rows,
                      int64_t columns, int sum_bits) {
  std::vector<uint32_t> sums(columns);
  run_here(instructions, [=, sum = sums.data()](int64_t) {
    for (const int16_t* row = steps; row < steps + rows * columns; row += columns) {
#pragma omp simd
      for (int64_t i = 0; i < columns; ++i) sum[i] += std::abs(row[i]);
    }
  });
  const int weight_bits = 32 - std::countl_zero(std::ranges::max(sums));
  return std::min(sum_bits - weight_bits, kGradientBits);
}

bool CpuDenseKernels::uses_amx(const DenseShape& shape) const {
  return instructions_ == InstructionSet::kAmx && (shape.in_steps || shape.may_round) &&
         shape.outputs >= kFewestAmxOutputs;
}

bool CpuDenseKernels::takes(const DenseShape& shape, bool with_input_gradient) const {
  if (std::min(shape.fan_in(), shape.outputs) < kFewestLanes) return false;
  if (shape.in_steps) return std::max(shape.fan_in(), shape.outputs) <= kMostTerms;
  const bool is_stem = shape.inputs <= kMostStemInputs && !with_input_gradient;
  return uses_amx(shape) || winograd::is_faster(shape) || is_stem || is_pointwise(shape);
}

bool CpuDenseKernels::to_steps(const float* values, int64_t count, float unit, int16_t* steps) {
  std::atomic<bool> are_steps = true;
  parallel_for(instructions_, chunks_for(count), [&](int64_t chunk) {
    const Share share(count, chunks_for(count), chunk);
    const float per_unit = 1 / unit;
    const float* from = values;
    int16_t* to = steps;
    int misfits = 0;
#pragma omp simd reduction(| : misfits)
    for (int64_t i = share.begin; i < share.end; ++i) {
      const float value = from[i] * per_unit;
      const float shifted = clamped(value, -kMostSteps, kMostSteps) + kRoundingShift;
      to[i] = static_cast<int16_t>(std::bit_cast<int32_t>(shifted));
      misfits |= shifted - kRoundingShift == value ? 0 : 1;
    }
    if (misfits != 0) are_steps = false;
  });
  return are_steps;
}

void CpuDenseKernels::forward(const DenseShape& shape, const void* input, const void* weights,
                              float* output, const Finishing& finishing) {
  Finisher finisher(instructions_, finishing, shape.outputs, shape.in_steps);
  with_layer(instructions_, shape, input, weights, [&](const auto& layer) {
#ifdef __x86_64__
    const bool is_deep = shape.fan_in() >= kFewestAmxTerms;
    if (uses_amx(shape) && is_deep && amx::forward(layer, output, finisher)) return;
#endif
    winograd::is_faster(shape) ? winograd::forward(layer, output, finisher)
                               : direct::forward(layer, output, finisher);
  });
  finisher.end();
}

void CpuDenseKernels::backward(const DenseShape& shape, const void* input, const void* weights,
                               const float* gradient, float* input_gradient,
                               float* weight_gradient) {
  const GradientTensors gradients = {gradient, input_gradient, weight_gradient};
  with_layer(instructions_, shape, input, weights, [&](const auto& layer) {
#ifdef __x86_64__
    if (uses_amx(shape)) return amx::backward(layer, gradients);
#endif
    winograd::is_faster(shape) ? winograd::backward(layer, gradients)
                               : direct::backward(layer, gradients);
  });
}

}  // namespace qat::cpu
