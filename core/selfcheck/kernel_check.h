#pragma once

#include <c10/core/Device.h>

#include <string>
#include <vector>

#include "core/kernels/kernels.h"

namespace qat {

struct CheckSize {
  int32_t channels = 0;
  int64_t rows = 0;
};

// One size for each code path: enough to catch a bad build or driver at start-up.
std::vector<CheckSize> brief_check_sizes();
// Adds single channels and rows, tails, and enough rows to keep a large device busy.
std::vector<CheckSize> thorough_check_sizes();

struct CheckResult {
  std::string kernel;
  int comparisons = 0;
  std::vector<std::string> mismatches;
};

// Runs each of `candidate`'s kernels and the reference's on the same seeded random data, in every
// variant, and compares all that either could have written.
std::vector<CheckResult> check_kernels(Kernels& candidate, c10::Device device, ElementType type,
                                       const std::vector<CheckSize>& sizes);

// Empty if all is well.
std::vector<std::string> all_mismatches(const std::vector<CheckResult>& results);

}  // namespace qat
