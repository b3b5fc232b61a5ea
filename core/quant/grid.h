#pragma once

// The only place where scales and zero points are computed. Training stores the results, and export
// copies them.

#include <cstdint>

#include "core/base/host_device.h"

namespace qat {

// The range -below..above. It always holds zero, so both ends grow by a maximum.
struct ValueRange {
  float below = 0;
  float above = 0;
};

// value = (code - zero_point) * scale
struct Grid {
  float scale = 1;
  float zero_point = 0;
  float code_min = 0;
  float code_max = 0;

  [[nodiscard]] QAT_HOST_DEVICE float lowest_step() const { return code_min - zero_point; }
  [[nodiscard]] QAT_HOST_DEVICE float highest_step() const { return code_max - zero_point; }
};

// The grids that a tensor may have.
struct Scheme {
  float code_min = 0;
  float code_max = 255;
  bool symmetric = false;
  float zero_point = 0;  // If symmetric. At code_min, the grid has no negative values.
  bool power_of_two = false;

  [[nodiscard]] constexpr bool has_zero_point() const { return !symmetric || zero_point != 0; }
};

enum class Rounding : uint8_t { kHalfEven, kHalfUp, kHalfAway };

// rounded(steps * stretch + nudge) breaks ties in any of these ways, with the same instructions.
struct TieBreak {
  float stretch = 1;
  float nudge = 0;

  QAT_HOST_DEVICE explicit TieBreak(Rounding rounding)
      : stretch(rounding == Rounding::kHalfAway ? 1 + 0x1p-22F : 1.0F),
        nudge(rounding == Rounding::kHalfUp ? 0x1p-14F : 0.0F) {}
};

inline constexpr float kMinScale = 0x1p-23F;

QAT_HOST_DEVICE float power_of_two_from(float least) {
  int exponent = 0;
  return frexpf(least, &exponent) == 0.5F ? least : ldexpf(1, exponent);
}

QAT_HOST_DEVICE float allowed_scale(float least, const Scheme& scheme) {
  least = larger(least, kMinScale);
  return scheme.power_of_two ? power_of_two_from(least) : least;
}

QAT_HOST_DEVICE Grid fit_grid(ValueRange range, const Scheme& scheme) {
  const float steps = scheme.code_max - scheme.code_min;
  if (!scheme.symmetric) {
    const float scale = allowed_scale((range.below + range.above) / steps, scheme);
    return {scale, smaller(scheme.code_min + rounded(range.below / scale), scheme.code_max),
            scheme.code_min, scheme.code_max};
  }
  // A power-of-two threshold lies one step past the last code, as in TQT and TIDL.
  const bool one_sided = scheme.zero_point == scheme.code_min;
  const float exact_reach = one_sided ? steps : steps / 2;
  const float whole_reach = one_sided ? steps + 1 : ceilf(exact_reach);
  const float threshold = one_sided ? range.above : larger(range.below, range.above);
  return {allowed_scale(threshold / (scheme.power_of_two ? whole_reach : exact_reach), scheme),
          scheme.zero_point, scheme.code_min, scheme.code_max};
}

// The largest integer bias of so many bits. In 32 it leaves half to the sum that it joins.
constexpr float bias_limit(int bits) { return bits == 32 ? 0x1p30F : 0x1p15F - 1; }

// The smallest weight scale at which `bias` fits its integer.
QAT_HOST_DEVICE float scale_for_bias(float bias, float input_scale, float limit) {
  return fabsf(bias) / (input_scale * limit);
}

// The bias gets room to double, so that a scale can stay as it is once ranges are frozen.
inline constexpr float kBiasRoom = 2;

QAT_HOST_DEVICE Grid with_least_scale(Grid grid, float least, const Scheme& scheme) {
  if (least > grid.scale) grid.scale = allowed_scale(least, scheme);
  return grid;
}

// How far past its last codes a quantizer passes the gradient, in steps: as far as it only rounds.
// PACT clips at the codes themselves.
QAT_HOST_DEVICE float pass_margin(bool clips_only) { return clips_only ? 0.0F : 0.5F; }

// A value's code, less the zero point.
class Coder {
 public:
  QAT_HOST_DEVICE Coder(const Grid& grid, Rounding rounding)
      : per_step_(1 / grid.scale * TieBreak(rounding).stretch),
        nudge_(TieBreak(rounding).nudge),
        lowest_(grid.lowest_step()),
        highest_(grid.highest_step()) {}

  [[nodiscard]] QAT_HOST_DEVICE float position(float value) const {
    return value * per_step_ + nudge_;
  }
  [[nodiscard]] QAT_HOST_DEVICE float steps(float value) const {
    return rounded(clamped(position(value), lowest_, highest_));
  }
  // `gradient` where the value is only rounded, and 0 where it is clipped.
  [[nodiscard]] QAT_HOST_DEVICE float pass(float value, float gradient, float margin = 0.5F) const {
    const float above_low = position(value) > lowest_ - margin ? gradient : 0.0F;
    return position(value) < highest_ + margin ? above_low : 0.0F;
  }

 private:
  float per_step_;
  float nudge_;
  float lowest_;
  float highest_;
};

// For targets that keep a layer's biases in 8 bits, on a power-of-two scale of their own.
QAT_HOST_DEVICE float short_bias(float bias, float largest_bias, Rounding rounding) {
  const Grid grid = fit_grid({0, largest_bias}, {-128, 127, true, 0, true});
  return Coder(grid, rounding).steps(bias) * grid.scale;
}

// Batch norm at inference: factor * convolution + bias.
struct FoldedNorm {
  float factor = 1;
  float bias = 0;
};

QAT_HOST_DEVICE FoldedNorm fold_norm(float gamma, float beta, float mean, float variance,
                                     float eps) {
  const float factor = gamma / sqrtf(variance + eps);
  return {factor, beta - factor * mean};
}

}  // namespace qat
