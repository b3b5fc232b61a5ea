#pragma once

// The only place where scales and zero points are computed. Training stores the results, and export
// copies them.

#include "core/base/host_device.h"

namespace qat {

// The range -below..above. It always holds zero, so both ends grow by a maximum.
struct Extent {
  float below = 0;
  float above = 0;
};

// value = (code - zero_point) * scale
struct Grid {
  float scale = 1;
  float zero_point = 0;
  float code_min = 0;
  float code_max = 0;
};

inline constexpr float kMinScale = 0x1p-23F;

// A bias and the sum that it joins share an int32, so each gets half of it.
inline constexpr float kMaxBiasCode = 0x1p30F;

QAT_HOST_DEVICE Grid fit_grid(Extent range, float code_min, float code_max) {
  const float scale = larger((range.below + range.above) / (code_max - code_min), kMinScale);
  const float zero_point = clamped(code_min + rounded(range.below / scale), code_min, code_max);
  return {scale, zero_point, code_min, code_max};
}

// The smallest weight scale at which `bias` fits its integer.
QAT_HOST_DEVICE float scale_for_bias(float bias, float input_scale) {
  return fabsf(bias) / (input_scale * kMaxBiasCode);
}

// The bias gets room to double, so that a scale can stay as it is once ranges are frozen.
QAT_HOST_DEVICE float fit_weight_scale(float largest_weight, float limit, float bias,
                                       float input_scale) {
  return larger(larger(largest_weight / limit, kMinScale), 2 * scale_for_bias(bias, input_scale));
}

QAT_HOST_DEVICE float weight_code(float folded_weight, float inverse_scale, float limit) {
  return rounded(clamped(folded_weight * inverse_scale, -limit, limit));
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
