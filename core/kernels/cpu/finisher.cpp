#include "core/kernels/cpu/finisher.h"

#include <bit>

#include "core/kernels/arithmetic/dispatch.h"
#include "core/kernels/cpu/vectors.h"

namespace qat::cpu {
namespace {

// Float sums of so many rows lose little.
constexpr int64_t kRowsAtOnce = 128;

// The bits of reference::round_to_integers, for values that are already within the grid.
float rounded_as(Rounding rounding, float value) {
  const float shifted = (rounding == Rounding::kHalfUp ? value : std::fabs(value)) + 0.5F;
  const float nearest = rounded(shifted);
  const float floor = nearest > shifted ? nearest - 1 : nearest;
  return rounding == Rounding::kHalfUp || value >= 0 ? floor : -floor;
}

}  // namespace

void to_floats(InstructionSet instructions, float* sums, int64_t count, float unit) {
  run_here(instructions, [=](int64_t) {
    float* const values = sums;
    const float factor = unit;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      values[i] = static_cast<float>(std::bit_cast<int32_t>(values[i])) * factor;
    }
  });
}

Finisher::Finisher(InstructionSet instructions, const Finishing& finishing, int64_t channels,
                   bool of_steps)
    : instructions_(instructions),
      finishing_(finishing),
      channels_(channels),
      of_steps_(of_steps) {}

void Finisher::begin(int64_t chunks) {
  if (finishing_.moments != nullptr) chunk_moments_.assign(2 * channels_ * chunks, 0);
}

void Finisher::finish(int64_t chunk, float* rows, int64_t count) {
  if (finishing_.requantization != nullptr) return requantize(rows, count);
  if (of_steps_) to_floats(instructions_, rows, count * channels_, kCodeUnit * kCodeUnit);
  if (finishing_.moments == nullptr) return;
  for (int64_t first = 0; first < count; first += kRowsAtOnce) {
    add_moments(&chunk_moments_[2 * channels_ * chunk], rows + first * channels_,
                std::min(kRowsAtOnce, count - first));
  }
}

void Finisher::end() const {
  if (finishing_.moments == nullptr) return;
  std::fill_n(finishing_.moments, 2 * channels_, 0);
  for (size_t start = 0; start < chunk_moments_.size(); start += 2 * channels_) {
    for (int64_t i = 0; i < 2 * channels_; ++i) finishing_.moments[i] += chunk_moments_[start + i];
  }
}

void Finisher::requantize(float* rows, int64_t count) const {
  with_constant(finishing_.requantization->rounding == Rounding::kHalfEven, [&](auto to_even) {
    run_here(instructions_, [&](int64_t) {
      const Requantization to = *finishing_.requantization;
      const int64_t channels = channels_;
      const bool of_steps = of_steps_;
      for (float* row = rows; row < rows + count * channels; row += channels) {
#pragma omp simd
        for (int64_t c = 0; c < channels; ++c) {
          const auto sum = of_steps ? std::bit_cast<uint32_t>(row[c])
                                    : static_cast<uint32_t>(static_cast<int32_t>(row[c]));
          const auto biased = static_cast<int32_t>(sum + static_cast<uint32_t>(to.biases[c]));
          const float steps = clamped(static_cast<float>(biased) * to.multipliers[c],
                                      to.lowest_step, to.highest_step);
          row[c] = to_even() ? rounded(steps) : rounded_as(to.rounding, steps);
        }
      }
    });
  });
}

// It sums deviations from the first row, since plain squares would lose a variance that is small
// beside the mean.
void Finisher::add_moments(double* moments, const float* rows, int64_t count) const {
  const int64_t channels = channels_;
  const Scratch<float> sums(2 * channels);
  with_vector(instructions_, channels, [&]<class V>(const V&) {
    const auto task = [=, firsts = sums.at(0), seconds = sums.at(channels)](int64_t) {
      constexpr int kChains = 4;
      const Cover<V> cover = {channels};
      for (int64_t vector = 0; vector < cover.vectors(); ++vector) {
        const float* column = rows + cover.start(vector);
        const V pivot = load<V>(column);
        V first[kChains] = {};
        V second[kChains] = {};
        const auto add = [&](int chain, int64_t row) {
          const V deviation = load<V>(column + row * channels) - pivot;
          first[chain] += deviation;
          second[chain] += deviation * deviation;
        };
        int64_t row = 0;
        for (; row + kChains <= count; row += kChains) {
          unrolled<kChains>([&](auto chain) { add(chain, row + chain); });
        }
        for (; row < count; ++row) add(0, row);
        store(firsts + cover.start(vector), first[0] + first[1] + first[2] + first[3]);
        store(seconds + cover.start(vector), second[0] + second[1] + second[2] + second[3]);
      }
      const auto weight = static_cast<double>(count);
#pragma omp simd
      for (int64_t c = 0; c < channels; ++c) {
        const double pivot = rows[c];
        moments[c] += firsts[c] + weight * pivot;
        moments[channels + c] += seconds[c] + pivot * (2.0 * firsts[c] + weight * pivot);
      }
    };
    runner_with<V, std::remove_const_t<decltype(task)>>()(task, 0);
  });
}

}  // namespace qat::cpu
