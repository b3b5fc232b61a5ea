#include "core/backends/tflite/fixed_point.h"

#include <ATen/Parallel.h>
#include <ATen/ops/from_blob.h>

#include <algorithm>
#include <bit>
#include <cmath>

namespace qat::tflite {
namespace {

// factor = mantissa * 2^(exponent - 31), where the mantissa has 31 bits.
struct Split {
  int64_t mantissa = 0;
  int exponent = 0;

  explicit Split(double factor) {
    mantissa = std::llround(std::ldexp(std::frexp(factor, &exponent), 31));
    if (mantissa == int64_t{1} << 31) {
      mantissa /= 2;
      ++exponent;
    }
    if (exponent < -31) mantissa = exponent = 0;
    exponent = std::min(exponent, 30);
  }

  [[nodiscard]] int64_t short_mantissa() const {
    return std::min<int64_t>((mantissa + (1 << 15)) >> 16, INT16_MAX);
  }
};

Multiplier shifting(int64_t mantissa, int exponent) {
  return {mantissa, 31 - std::max(exponent, 0), std::max(-exponent, 0)};
}

}  // namespace

Multiplier Multiplier::of(double factor) {
  const Split split(factor);
  return shifting(split.mantissa, split.exponent);
}

Multiplier Multiplier::for_wide_sums(double factor) {
  const Split split(factor);
  return {split.short_mantissa(), std::max(15 - split.exponent, 0), 0};
}

Multiplier Multiplier::for_mean(double factor, int64_t count) {
  const Split split(factor);
  const int shift = std::min<int>(std::bit_width<uint64_t>(count) - 1, 31 + split.exponent);
  return shifting((split.mantissa << shift) / count, split.exponent - shift);
}

at::Tensor multiplied(const at::Tensor& values, std::span<const Multiplier> multipliers) {
  const std::vector<at::Tensor> fields = at::from_blob(const_cast<Multiplier*>(multipliers.data()),
                                                       {std::ssize(multipliers), 3}, at::kLong)
                                             .to(values.device())
                                             .unbind(1);
  const auto half_of = [](const at::Tensor& shifts) {
    return shifts.new_ones(shifts.sizes()).bitwise_left_shift_(shifts).bitwise_right_shift_(1);
  };
  const at::Tensor high =
      values.mul(fields[0]).add_(half_of(fields[1])).bitwise_right_shift_(fields[1]);
  const at::Tensor is_lowered = high.lt(0).logical_and_(fields[2].gt(0));
  return high.add_(half_of(fields[2])).add_(is_lowered, -1).bitwise_right_shift_(fields[2]);
}

at::Tensor requantized(const at::Tensor& sums, const at::Tensor& biases,
                       std::span<const Multiplier> multipliers) {
  if (!sums.is_cpu() || sums.scalar_type() != at::kFloat || !sums.is_contiguous()) {
    return multiplied(sums.to(at::kLong).add_(biases), multipliers).to(at::kFloat);
  }
  const int64_t channels = sums.size(-1);
  at::parallel_for(
      0, sums.numel() / channels, 1 + (1 << 14) / channels,
      [&, bias = biases.const_data_ptr<int64_t>(), all = sums.data_ptr<float>()](int64_t begin,
                                                                                 int64_t end) {
        for (float* row = all + begin * channels; row < all + end * channels; row += channels) {
          for (int64_t c = 0; c < channels; ++c) {
            row[c] = static_cast<float>(multipliers[c](static_cast<int64_t>(row[c]) + bias[c]));
          }
        }
      });
  return sums;
}

FixedPointSum::FixedPointSum(const Grid& a, const Grid& b, const Grid& sum)
    : headroom_(int64_t{1} << (sum.code_max > UINT8_MAX ? 15 : 20)) {
  const double common = 2.0 * std::max(a.scale, b.scale);
  of_a_ = Multiplier::of(a.scale / common);
  of_b_ = Multiplier::of(b.scale / common);
  of_sum_ = Multiplier::of(common / (static_cast<double>(headroom_) * sum.scale));
}

// In 16 bits: the value on the output's scale, times a gate that takes -3..3 to 0..1.
int64_t fixed_point_hard_swish(int64_t steps, const Grid& input, const Grid& output) {
  constexpr int kFinerSteps = 128;
  const auto saturated = [](int64_t value) {
    return std::clamp<int64_t>(value, INT16_MIN, INT16_MAX);
  };
  const auto times = [](int64_t value, const Split& factor) {
    return Multiplier{factor.short_mantissa(), 15}(value);
  };
  const auto halved = [](int64_t value, int shifts) { return Multiplier{1, 0, shifts}(value); };
  const float finer_scale = input.scale / kFinerSteps;
  const Split to_output(finer_scale / output.scale);
  const Split to_gate(finer_scale / (3.0F / 32768));
  const int64_t value = steps * kFinerSteps;
  const int64_t gate =
      to_gate.exponent > 0
          ? saturated(2 * times(saturated(value * (int64_t{1} << (to_gate.exponent - 1))), to_gate))
          : halved(times(value, to_gate), -to_gate.exponent);
  const int64_t product = ((gate + 32768) >> 1) * times(value, to_output) / 32768;
  return halved(product, std::max(-to_output.exponent, 0));
}

}  // namespace qat::tflite
