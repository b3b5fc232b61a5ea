#pragma once

#include "core/deploy/arithmetic.h"

namespace qat::onnx_runtime {

inline constexpr int64_t kCodes = 256;

// Of CPUs. Their kernels differ only in how they add.
enum class Family : uint8_t { kX86, kArm };

// What QLinearAdd gives, in steps of `sum`: a row for each code of `a`, a column for each of `b`.
at::Tensor tabulate_sums(const Grid& a, const Grid& b, const Grid& sum, Family family);

// Its kernels, bit for bit, where they differ from exact_routine().
Routine routine_for(Family family, const LoweredModel& model, const LoweredOp& op,
                    const Processor& processor);

}  // namespace qat::onnx_runtime
