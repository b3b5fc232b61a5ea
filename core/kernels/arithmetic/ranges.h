#pragma once

// What one element adds to histograms and to the gradients of learned ranges.

#include "core/kernels/arithmetic/elements.h"

namespace qat {

class Binning {
 public:
  QAT_HOST_DEVICE explicit Binning(const Histogram& histogram) {
    if (histogram.counts == nullptr) return;
    below_ = histogram.span->below;
    per_bin_ = kBins / larger(below_ + histogram.span->above, kMinScale);
  }

  // NaN lands in the first bin.
  [[nodiscard]] QAT_HOST_DEVICE int bin(float value) const {
    const float position = smaller(kBins - 1, larger(0, (value + below_) * per_bin_));
    return value == 0 ? kBins : static_cast<int>(position);
  }

 private:
  float below_ = 0;
  float per_bin_ = 0;
};

// `rounding` is in stored units, so it has yet to be divided by kCodeUnit.
QAT_HOST_DEVICE RangeSums range_terms(const Stage& stage, float value, float gradient) {
  const float passed = stage.pass(value, gradient);
  const float stopped = gradient - passed;
  return {passed * (stage.stored(value) - stage.unrounded(value)), value <= 0 ? stopped : 0.0F,
          value <= 0 ? 0.0F : stopped};
}

struct BothRangeSums {
  RangeSums inner;
  RangeSums output;
};

// Recomputes what enters an epilogue's quantizers.
template <Form kForm>
class RangeMath {
 public:
  QAT_HOST_DEVICE explicit RangeMath(const Epilogue& epilogue)
      : math_(epilogue),
        inner_(epilogue.inner, epilogue.rounding),
        output_(epilogue.output, epilogue.rounding),
        low_(clamp_low(epilogue.activation)),
        high_(clamp_high(epilogue.activation)) {}

  [[nodiscard]] QAT_HOST_DEVICE float activated(float affine, float second) const {
    return clamped(math_.point(affine, second).value, low_, high_);
  }

  [[nodiscard]] QAT_HOST_DEVICE float soft_slope(float affine, float second,
                                                 const Grid& grid) const {
    return soft_rounding_slope(output_.unrounded(activated(affine, second)) / kCodeUnit, grid);
  }

  [[nodiscard]] QAT_HOST_DEVICE BothRangeSums terms(float affine, float second,
                                                    float gradient) const {
    const CurvePoint point = math_.point(affine, second);
    BothRangeSums sums = {{}, range_terms(output_, clamped(point.value, low_, high_), gradient)};
    if constexpr (ElementMath<kForm>::kInner) {
      sums.inner = range_terms(inner_, affine, math_.sum_gradient(point, gradient));
    }
    return sums;
  }

 private:
  ElementMath<kForm> math_;
  Stage inner_;
  Stage output_;
  float low_;
  float high_;
};

// The element at `index` of an epilogue's tensors, for kernels that take one at a time.
template <class T>
class ElementReader {
 public:
  QAT_HOST_DEVICE explicit ElementReader(const Epilogue& epilogue)
      : convolution_(static_cast<const T*>(epilogue.convolution)),
        residual_(static_cast<const T*>(epilogue.residual)),
        gain_(epilogue.arrays.gain + epilogue.first_channel),
        shift_(epilogue.arrays.shift + epilogue.first_channel),
        scale_(epilogue.arrays.output_scale + epilogue.first_channel),
        unit_(unit_of(epilogue.input_grid)) {}

  [[nodiscard]] QAT_HOST_DEVICE float affine(int64_t index, int channel) const {
    return multiply_add(static_cast<float>(convolution_[index]), gain_[channel] * unit_,
                        shift_[channel]);
  }

  template <Form kForm>
  [[nodiscard]] QAT_HOST_DEVICE float second(int64_t index, int channel) const {
    if constexpr (ElementMath<kForm>::kScaled) return scale_[channel];
    return residual_ != nullptr ? static_cast<float>(residual_[index]) : 0.0F;
  }

 private:
  const T* convolution_;
  const T* residual_;
  const float* gain_;
  const float* shift_;
  const float* scale_;
  float unit_;
};

// `totals` are three sums of range_terms().
QAT_HOST_DEVICE void add_range_sums(RangeSums* sums, const double* totals) {
  if (sums == nullptr) return;
  sums->rounding += static_cast<float>(totals[0] / kCodeUnit);
  sums->below += static_cast<float>(totals[1]);
  sums->above += static_cast<float>(totals[2]);
}

// The inner quantizer's, and then the output's.
inline constexpr int kRangeTerms = 6;

}  // namespace qat
