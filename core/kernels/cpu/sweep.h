#pragma once

// How the CPU kernels go over an epilogue's tensors.

#include <algorithm>
#include <numeric>
#include <vector>

#include "core/kernels/arithmetic/elements.h"
#include "core/kernels/cpu/parallel.h"

namespace qat::cpu {

inline constexpr int64_t kVectorFloats = 16;
inline constexpr int64_t kMinSpan = 256;

// Cuts a tensor into spans of whole rows and whole vectors, so that the inner loop is long and has
// no tail even with 3 or 24 channels.
class Sweep {
 public:
  explicit Sweep(const Epilogue& epilogue)
      : channels_(epilogue.channels),
        first_channel_(epilogue.first_channel),
        elements_(epilogue.rows * channels_),
        chunks_(chunks_for(elements_)) {
    const int64_t period = std::lcm(channels_, kVectorFloats);
    span_ = period * ((kMinSpan + period - 1) / period);
  }

  [[nodiscard]] int64_t chunks() const { return chunks_; }
  [[nodiscard]] int64_t span() const { return span_; }
  [[nodiscard]] std::vector<float> zeros() const { return std::vector<float>(span_); }

  // One value for each position in a span.
  [[nodiscard]] std::vector<float> repeat(const float* values, float factor = 1) const {
    std::vector<float> repeated(span_);
    for (int64_t start = 0; start < span_; start += channels_) {
      for (int64_t c = 0; c < channels_; ++c) repeated[start + c] = values[c] * factor;
    }
    return repeated;
  }

  [[nodiscard]] std::vector<float> coefficients(const float* array, float factor = 1) const {
    return repeat(array + first_channel_, factor);
  }

  // Calls body(element, position in its span). The copy of `body` is one that no store can alias.
  template <class Body>
  void each(int64_t chunk, Body body) const {
    const int64_t spans = (elements_ + span_ - 1) / span_;
    const int64_t end = std::min(elements_, spans * (chunk + 1) / chunks_ * span_);
    for (int64_t start = spans * chunk / chunks_ * span_; start < end; start += span_) {
      const int64_t length = std::min(span_, end - start);
#pragma omp simd
      for (int64_t j = 0; j < length; ++j) body(start + j, j);
    }
  }

  void add_by_channel(const auto& lanes, double* sums) const {
    for (int64_t start = 0; start < span_; start += channels_) {
      for (int64_t c = 0; c < channels_; ++c) sums[c] += lanes[start + c];
    }
  }

 private:
  int64_t channels_;
  int64_t first_channel_;
  int64_t elements_;
  int64_t chunks_;
  int64_t span_ = 0;
};

// gain * convolution + shift, for the stored convolution.
class Affine {
 public:
  Affine(const Epilogue& epilogue, const Sweep& sweep)
      : gains_(sweep.coefficients(epilogue.arrays.gain, unit_of(epilogue.input_grid))),
        shifts_(sweep.coefficients(epilogue.arrays.shift)),
        scales_(is_curved(epilogue.activation) ? sweep.coefficients(epilogue.arrays.output_scale)
                                               : std::vector<float>()),
        residual_(static_cast<const float*>(epilogue.residual)) {}

  [[nodiscard]] auto function() const {
    return [gains = gains_.data(), shifts = shifts_.data()](float stored, int64_t j) {
      return multiply_add(stored, gains[j], shifts[j]);
    };
  }

  // From an element and its position in a span to ElementMath's second operand.
  template <Form kForm>
  [[nodiscard]] auto second() const {
    return [scales = scales_.data(), residual = residual_](int64_t i, int64_t j) {
      if constexpr (ElementMath<kForm>::kScaled) return scales[j];
      return ElementMath<kForm>::kResidual ? residual[i] : 0;
    };
  }

 private:
  std::vector<float> gains_;
  std::vector<float> shifts_;
  std::vector<float> scales_;
  const float* residual_;
};

}  // namespace qat::cpu
