#pragma once

// A gradient becomes 16-bit integers a block at a time, in a unit that the block's largest sets.

#include "core/kernels/arguments.h"
#include "core/kernels/cpu/matrix_product.h"

namespace qat::cpu {

inline constexpr int kGradientBits = 15;

// The bits that a gradient may have, if sums of its products with any column of `steps` are to stay
// below 2^sum_bits.
int gradient_bits_for(InstructionSet instructions, const int16_t* steps, int64_t rows,
                      int64_t columns, int sum_bits);

// Returns the unit. It is for use within a task.
inline float to_integers(const float* values, int64_t count, int bits, int16_t* integers) {
  int32_t largest = 0;
#pragma omp simd reduction(max : largest)
  for (int64_t i = 0; i < count; ++i) {
    const int32_t magnitude = std::bit_cast<int32_t>(values[i]) & INT32_MAX;
    largest = magnitude > largest ? magnitude : largest;
  }
  const auto unit = unit_for<float>(largest, bits);
  const float per_unit = 1 / unit;
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    integers[i] =
        static_cast<int16_t>(std::bit_cast<int32_t>(values[i] * per_unit + kRoundingShift));
  }
  return unit;
}

// For a weight gradient each channel has its own unit, since their gains are far apart.
template <class P>
class ChannelUnits {
 public:
  using V = P::V;

  explicit ChannelUnits(const Columns<V>& channels)
      : channels_(channels), units_(2 * channels.slots()) {}

  void fit([[maybe_unused]] const float* gradient, [[maybe_unused]] int64_t pixels,
           [[maybe_unused]] int bits) const {
    if constexpr (P::kInteger) {
      using Ints = P::Ints;
      const int64_t stride = channels_.all.length;
      const auto wider = [](const Ints& so_far, const float* values) {
        const Ints magnitudes = load<Ints>(values) & INT32_MAX;
        return magnitudes > so_far ? magnitudes : so_far;
      };
      for (int64_t vector = 0; vector < channels_.vectors; ++vector) {
        const float* column = gradient + channels_.start(vector);
        Ints largest = wider(Ints(), column + (pixels - 1) * stride);
        for (int64_t pixel = 0; pixel + 1 < pixels; pixel += 2) {
          largest = wider(wider(largest, column + pixel * stride), column + (pixel + 1) * stride);
        }
        const V unit = unit_for<V>(largest, bits);
        store(units_.at(vector * kLanes<V>), unit * kCodeUnit);
        store(units_.at(channels_.slots() + vector * kLanes<V>), 1 / unit);
      }
    }
  }

  [[nodiscard]] V per_unit(int64_t vector) const {
    return P::kInteger ? load<V>(units_.at(channels_.slots() + vector * kLanes<V>)) : V();
  }

  // A sink that adds to a packed panel of floats, with a row for each slot.
  [[nodiscard]] auto adding_to(float* sums, int64_t vectors) const {
    const float* units = units_.at(0);
    return [=](int64_t row, int64_t vector, const P::Sums& products) {
      float* at = sums + (row * vectors + vector) * kLanes<V>;
      V terms = P::floats_of(products);
      if constexpr (P::kInteger) terms *= P::template broadcast<V>(units + row);
      store(at, load<V>(at) + terms);
    };
  }

 private:
  Columns<V> channels_;
  Scratch<float> units_;  // Those of a product with steps, and then the gradient's reciprocal ones.
};

}  // namespace qat::cpu
