#pragma once

// The activations that are more than a clamp. Each is (p * x + q) * gate(x) + r, so that three
// kinds of gate cover them all.

#include "core/kernels/arguments.h"

namespace qat {

struct CurvePoint {
  float value;
  float slope;
};

// gate(x) = clamp(a * x + b, floor, 1)
class HardCurve {
 public:
  QAT_HOST_DEVICE explicit HardCurve(const Epilogue& epilogue) {
    if (epilogue.activation == Activation::kHardSigmoid) {
      p_ = 0;
      q_ = 1;
    } else if (epilogue.activation == Activation::kLeakyRelu) {
      a_ = 0x1p64F;
      b_ = 0;
      floor_ = epilogue.leak;
    }
  }

  [[nodiscard]] QAT_HOST_DEVICE CurvePoint at(float x) const {
    const float line = multiply_add(x, a_, b_);
    const float gate = clamped(line, floor_, 1);
    const float factor = multiply_add(x, p_, q_);
    const float rising = line > floor_ ? a_ : 0.0F;
    return {factor * gate, multiply_add(factor, line < 1 ? rising : 0.0F, p_ * gate)};
  }

 private:
  float p_ = 1;
  float q_ = 0;
  float a_ = 1.0F / 6;
  float b_ = 0.5F;
  float floor_ = 0;
};

// gate(x) = logistic(a * x + b * x^3)
class SoftCurve {
 public:
  QAT_HOST_DEVICE explicit SoftCurve(const Epilogue& epilogue) {
    if (epilogue.activation == Activation::kSigmoid) {
      p_ = 0;
      q_ = 1;
    } else if (epilogue.activation == Activation::kTanh) {
      p_ = 0;
      q_ = a_ = 2;
      r_ = -1;
    } else if (epilogue.activation == Activation::kGelu) {
      a_ = 1.59576912F;  // 2 * sqrt(2 / pi)
      b_ = a_ * 0.044715F;
    }
  }

  [[nodiscard]] QAT_HOST_DEVICE CurvePoint at(float x) const {
    const float bend = b_ * x * x;
    const float gate = logistic(x * (a_ + bend));
    const float factor = multiply_add(x, p_, q_);
    return {multiply_add(factor, gate, r_),
            gate * multiply_add(factor * (1 - gate), multiply_add(bend, 3, a_), p_)};
  }

 private:
  float p_ = 1;
  float q_ = 0;
  float r_ = 0;
  float a_ = 1;
  float b_ = 0;
};

// gate(x) is the normal distribution function, as the logistic of an odd polynomial. That is a
// minimax fit which keeps x * gate(x) within 1e-7, and unlike erff it vectorizes.
struct ErfCurve {
  QAT_HOST_DEVICE explicit ErfCurve(const Epilogue& /*epilogue*/) {}

  [[nodiscard]] static QAT_HOST_DEVICE CurvePoint at(float x) {
    const float square = smaller(x * x, 64);
    float series = 0;
    float derivative = 0;
    const auto add_term = [&](float power, float coefficient) {
      series = multiply_add(series, square, coefficient);
      derivative = multiply_add(derivative, square, power * coefficient);
    };
    add_term(13, 3.61874723e-9F);
    add_term(11, -2.67294645e-7F);
    add_term(9, 7.94624076e-6F);
    add_term(7, -1.10555984e-4F);
    add_term(5, -6.59092161e-5F);
    add_term(3, 7.26678224e-2F);
    add_term(1, 1.59576899F);
    const float gate = logistic(x * series);
    return {x * gate, gate * multiply_add(x * (1 - gate), derivative, 1)};
  }
};

// For a clamp, which the output's Stage applies.
struct NoCurve {
  QAT_HOST_DEVICE explicit NoCurve(const Epilogue& /*epilogue*/) {}
  [[nodiscard]] static QAT_HOST_DEVICE CurvePoint at(float x) { return {x, 1}; }
};

// DSQ's slope at `position` on a grid, with MQBench's alpha of 0.4: rounding is replaced by
// tanh(k * distance from the middle of two codes) / (2 * (1 - alpha)), with k = ln(2 / alpha - 1).
QAT_HOST_DEVICE float soft_rounding_slope(float position, const Grid& grid) {
  constexpr float kSteepness = 1.38629436F;
  const float gate = logistic(2 * kSteepness * (0.5F - fabsf(position - rounded(position))));
  const float slope = position >= grid.lowest_step() ? gate * (1 - gate) : 0.0F;
  return position <= grid.highest_step() ? slope * (2 * kSteepness / 0.6F) : 0.0F;
}

}  // namespace qat
