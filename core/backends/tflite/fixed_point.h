#pragma once

// The integer arithmetic of LiteRT's portable kernels, which are Micro's. All takes and gives
// steps.

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <span>

#include "core/quant/grid.h"

namespace qat::tflite {

// A real factor as a mantissa and two shifts. The first rounds ties up, and the second away from 0.
struct Multiplier {
  int64_t mantissa = 0;
  int64_t first_shift = 31;
  int64_t second_shift = 0;

  static Multiplier of(double factor);
  // For sums of 64 bits, which get 16 bits of the mantissa and one shift.
  static Multiplier for_wide_sums(double factor);
  // With the division by `count` folded in.
  static Multiplier for_mean(double factor, int64_t count);

  [[nodiscard]] int64_t operator()(int64_t value) const {
    const int64_t high = (value * mantissa + (int64_t{1} << first_shift >> 1)) >> first_shift;
    const int64_t half = int64_t{1} << second_shift >> 1;
    return (high + half - (high < 0 && half > 0 ? 1 : 0)) >> second_shift;
  }
};

// The same for a tensor of int64 on any device, with a multiplier for each place on its last axis.
at::Tensor multiplied(const at::Tensor& values, std::span<const Multiplier> multipliers);

// multiplied() of sums and their int64 biases, as floats. It may overwrite the sums.
at::Tensor requantized(const at::Tensor& sums, const at::Tensor& biases,
                       std::span<const Multiplier> multipliers);

class FixedPointSum {
 public:
  FixedPointSum(const Grid& a, const Grid& b, const Grid& sum);
  int64_t operator()(int64_t a, int64_t b) const {
    return of_sum_(of_a_(a * headroom_) + of_b_(b * headroom_));
  }

 private:
  int64_t headroom_;
  Multiplier of_a_;
  Multiplier of_b_;
  Multiplier of_sum_;
};

int64_t fixed_point_hard_swish(int64_t steps, const Grid& input, const Grid& output);

}  // namespace qat::tflite
