#pragma once

#include "core/deploy/arithmetic.h"

namespace qat::onnx_runtime {

inline constexpr int64_t kCodes = 256;

// What QLinearAdd gives, in steps of `sum`: a row for each code of `a`, a column for each of `b`.
at::Tensor tabulate_sums(const Grid& a, const Grid& b, const Grid& sum);

// Its x86 kernels, bit for bit, where they differ from exact_routine().
Routine routine_for(const LoweredModel& model, const LoweredOp& op, const Processor& processor);

}  // namespace qat::onnx_runtime
