#pragma once

// What an epilogue does to one element.

#include "core/kernels/arguments.h"

namespace qat {

// The real value of a stored 1.
QAT_HOST_DEVICE float unit_of(const Grid* grid) {
  return grid != nullptr ? grid->scale / kCodeUnit : 1.0F;
}

// A clamp to low..high and a quantizer, as one clamp and one rounding. Without a grid the rounding
// shift is zero, so float and quantized layers run the same instructions.
class Stage {
 public:
  QAT_HOST_DEVICE Stage(const Grid* grid, float low, float high)
      : low_(low), high_(high), pass_low_(low), pass_high_(high) {
    if (grid == nullptr) return;
    const float lowest = grid->code_min - grid->zero_point;
    const float highest = grid->code_max - grid->zero_point;
    to_stored_ = kCodeUnit / grid->scale;
    rounding_shift_ = kRoundingShift * kCodeUnit;
    low_ = larger(low * to_stored_, lowest * kCodeUnit);
    high_ = smaller(high * to_stored_, highest * kCodeUnit);
    pass_low_ = larger(low, (lowest - 0.5F) * grid->scale);
    pass_high_ = smaller(high, (highest + 0.5F) * grid->scale);
  }

  [[nodiscard]] QAT_HOST_DEVICE float stored(float value) const {
    return (clamped(value * to_stored_, low_, high_) + rounding_shift_) - rounding_shift_;
  }

  // The straight-through estimator: rounding passes the gradient, clipping stops it.
  [[nodiscard]] QAT_HOST_DEVICE float pass(float value, float gradient) const {
    const float above_low = value > pass_low_ ? gradient : 0.0F;
    return value < pass_high_ ? above_low : 0.0F;
  }

 private:
  float to_stored_ = 1;
  float rounding_shift_ = 0;
  float low_;
  float high_;
  float pass_low_;
  float pass_high_;
};

// In all of these, `affine` is gain * convolution + shift, and `sum` is what enters the activation.
template <bool kResidual>
class ElementMath {
 public:
  QAT_HOST_DEVICE explicit ElementMath(const Epilogue& epilogue)
      : before_add_(epilogue.before_add.grid, -kInfinity, kInfinity),
        output_(epilogue.output.grid, epilogue.activation_min, epilogue.activation_max),
        before_add_unit_(unit_of(epilogue.before_add.grid)),
        residual_unit_(unit_of(epilogue.residual_grid)) {}

  [[nodiscard]] QAT_HOST_DEVICE float sum(float affine, float stored_residual) const {
    if constexpr (!kResidual) return affine;
    return multiply_add(before_add_.stored(affine), before_add_unit_,
                        stored_residual * residual_unit_);
  }

  [[nodiscard]] QAT_HOST_DEVICE float output(float sum) const { return output_.stored(sum); }

  [[nodiscard]] QAT_HOST_DEVICE float sum_gradient(float sum, float output_gradient) const {
    return output_.pass(sum, output_gradient);
  }

  [[nodiscard]] QAT_HOST_DEVICE float affine_gradient(float affine, float sum_gradient) const {
    return kResidual ? before_add_.pass(affine, sum_gradient) : sum_gradient;
  }

 private:
  Stage before_add_;
  Stage output_;
  float before_add_unit_;
  float residual_unit_;
};

// The one stage that the affine value passes on its own. Backward's second pass needs no more: the
// first has already stopped the gradient where a residual's sum was clipped.
QAT_HOST_DEVICE Stage first_stage(const Epilogue& epilogue) {
  return epilogue.residual != nullptr
             ? Stage(epilogue.before_add.grid, -kInfinity, kInfinity)
             : Stage(epilogue.output.grid, epilogue.activation_min, epilogue.activation_max);
}

// The extent of the activation's output, from the extremes of its input.
QAT_HOST_DEVICE Extent activated_extent(const Epilogue& epilogue, float lowest, float highest) {
  return {0 - larger(lowest, epilogue.activation_min), smaller(highest, epilogue.activation_max)};
}

}  // namespace qat
