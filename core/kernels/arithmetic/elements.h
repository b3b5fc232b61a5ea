#pragma once

// What an epilogue does to one element.

#include <type_traits>

#include "core/kernels/arithmetic/curves.h"

namespace qat {

// The real value of a stored 1.
QAT_HOST_DEVICE float unit_of(const Grid* grid) {
  return grid != nullptr ? grid->scale / kCodeUnit : 1.0F;
}

// A clamp to low..high and a quantizer, as one clamp and one rounding. Without a grid the rounding
// shift is zero, so float and quantized layers run the same instructions.
class Stage {
 public:
  QAT_HOST_DEVICE Stage(const Quantizer& quantizer, Rounding rounding, float low = -kInfinity,
                        float high = kInfinity)
      : low_(low), high_(high), pass_low_(low), pass_high_(high) {
    const Grid* grid = quantizer.grid;
    if (grid == nullptr) return;
    const float margin = pass_margin(quantizer.clips_only);
    const TieBreak ties(rounding);
    to_stored_ = kCodeUnit / grid->scale * ties.stretch;
    nudge_ = ties.nudge * kCodeUnit;
    rounding_shift_ = kRoundingShift * kCodeUnit;
    low_ = larger(low * to_stored_, grid->lowest_step() * kCodeUnit);
    high_ = smaller(high * to_stored_, grid->highest_step() * kCodeUnit);
    pass_low_ = larger(low, (grid->lowest_step() - margin) * grid->scale);
    pass_high_ = smaller(high, (grid->highest_step() + margin) * grid->scale);
  }

  [[nodiscard]] QAT_HOST_DEVICE float unrounded(float value) const {
    return multiply_add(value, to_stored_, nudge_);
  }

  [[nodiscard]] QAT_HOST_DEVICE float stored(float value) const {
    return (clamped(unrounded(value), low_, high_) + rounding_shift_) - rounding_shift_;
  }

  // With a grid. The shift leaves the whole steps in the float's lowest bits.
  [[nodiscard]] int16_t steps(float value) const {
    return static_cast<int16_t>(
        std::bit_cast<int32_t>(clamped(unrounded(value), low_, high_) + rounding_shift_));
  }

  // The straight-through estimator: rounding passes the gradient, clipping stops it.
  [[nodiscard]] QAT_HOST_DEVICE float pass(float value, float gradient) const {
    const float above_low = value > pass_low_ ? gradient : 0.0F;
    return value < pass_high_ ? above_low : 0.0F;
  }

 private:
  float to_stored_ = 1;
  float nudge_ = 0;
  float rounding_shift_ = 0;
  float low_;
  float high_;
  float pass_low_;
  float pass_high_;
};

// The shapes of epilogue that get code of their own.
enum class Form : uint8_t { kClamp, kResidual, kHardCurve, kSoftCurve, kErfCurve };

// Calls use(form), where form() is a constant.
template <class Use>
void with_form(const Epilogue& epilogue, const Use& use) {
  if (!is_curved(epilogue.activation)) {
    if (epilogue.residual == nullptr) return use(std::integral_constant<Form, Form::kClamp>());
    return use(std::integral_constant<Form, Form::kResidual>());
  }
  if (epilogue.activation <= Activation::kLeakyRelu) {
    return use(std::integral_constant<Form, Form::kHardCurve>());
  }
  if (epilogue.activation == Activation::kErfGelu) {
    return use(std::integral_constant<Form, Form::kErfCurve>());
  }
  return use(std::integral_constant<Form, Form::kSoftCurve>());
}

QAT_HOST_DEVICE Stage output_stage(const Epilogue& epilogue) {
  return {epilogue.output, epilogue.rounding, clamp_low(epilogue.activation),
          clamp_high(epilogue.activation)};
}

// In all of these, `affine` is gain * convolution + shift, and `point` is what enters the output's
// Stage, with its slope by the sum that enters the activation. `second` is the stored residual, or
// the channel's output scale, for the forms that read one.
template <Form kForm>
class ElementMath {
 public:
  static constexpr bool kResidual = kForm == Form::kResidual;
  static constexpr bool kInner = kForm != Form::kClamp;
  static constexpr bool kCurved = kInner && !kResidual;
  static constexpr bool kScaled = kForm == Form::kSoftCurve || kForm == Form::kErfCurve;

  QAT_HOST_DEVICE explicit ElementMath(const Epilogue& epilogue)
      : inner_(epilogue.inner, epilogue.rounding),
        output_(output_stage(epilogue)),
        curve_(epilogue),
        inner_unit_(unit_of(epilogue.inner.grid)),
        residual_unit_(unit_of(epilogue.residual_grid)) {}

  [[nodiscard]] QAT_HOST_DEVICE CurvePoint point(float affine, float second) const {
    if constexpr (!kInner) return curve_.at(affine);
    if constexpr (kScaled) {
      const CurvePoint plain = curve_.at(inner_.stored(affine) * inner_unit_);
      return {plain.value * second, plain.slope * second};
    }
    if constexpr (kCurved) return curve_.at(inner_.stored(affine) * inner_unit_);
    return curve_.at(multiply_add(inner_.stored(affine), inner_unit_, second * residual_unit_));
  }

  [[nodiscard]] QAT_HOST_DEVICE float output(CurvePoint point) const {
    return output_.stored(point.value);
  }

  [[nodiscard]] int16_t output_steps(CurvePoint point) const { return output_.steps(point.value); }

  [[nodiscard]] QAT_HOST_DEVICE float sum_gradient(CurvePoint point, float output_gradient) const {
    const float passed = output_.pass(point.value, output_gradient);
    return kCurved ? passed * point.slope : passed;
  }

  [[nodiscard]] QAT_HOST_DEVICE float affine_gradient(float affine, float sum_gradient) const {
    return kInner ? inner_.pass(affine, sum_gradient) : sum_gradient;
  }

 private:
  using Curve =
      std::conditional_t<kForm == Form::kErfCurve, ErfCurve,
                         std::conditional_t<kForm == Form::kSoftCurve, SoftCurve,
                                            std::conditional_t<kCurved, HardCurve, NoCurve>>>;

  Stage inner_;
  Stage output_;
  Curve curve_;
  float inner_unit_;
  float residual_unit_;
};

// The one stage that the affine value passes on its own. Backward's second pass needs no more: the
// first has already taken the gradient through all that follows an inner quantizer.
QAT_HOST_DEVICE Stage first_stage(const Epilogue& epilogue) {
  return epilogue.residual != nullptr || is_curved(epilogue.activation)
             ? Stage(epilogue.inner, epilogue.rounding)
             : output_stage(epilogue);
}

// The extent of the activation's output, from the extremes of the points.
QAT_HOST_DEVICE ValueRange activated_extent(const Epilogue& epilogue, float lowest, float highest) {
  return {0 - larger(lowest, clamp_low(epilogue.activation)),
          smaller(highest, clamp_high(epilogue.activation))};
}

}  // namespace qat
