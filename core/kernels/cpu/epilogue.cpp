#include "core/kernels/cpu/epilogue.h"

#include <algorithm>
#include <type_traits>
#include <vector>

#include "core/kernels/arithmetic/channels.h"
#include "core/kernels/arithmetic/dispatch.h"
#include "core/kernels/cpu/parallel.h"
#include "core/kernels/cpu/sweep.h"

namespace qat::cpu {
namespace {

template <class T>
struct Terms {
  T first;
  T second;
};

// Sums terms(element, position) over each channel's rows, and hands the sums to `finisher`.
template <class Body, class Finisher>
void sum_channels(InstructionSet instructions, const Epilogue& epilogue, const Sweep& sweep,
                  const Body& terms, const Finisher& finisher, const SumExchange& exchange) {
  using Sum = decltype(terms(0, 0).first);
  const int64_t channels = epilogue.channels;
  std::vector<double> partials(2 * channels * sweep.chunks());
  parallel_for(instructions, sweep.chunks(), [&](int64_t chunk) {
    std::vector<Sum> firsts(sweep.span());
    std::vector<Sum> seconds(sweep.span());
    sweep.each(chunk,
               [terms, first = firsts.data(), second = seconds.data()](int64_t i, int64_t j) {
                 const auto [first_term, second_term] = terms(i, j);
                 first[j] += first_term;
                 second[j] += second_term;
               });
    sweep.add_by_channel(firsts, &partials[2 * channels * chunk]);
    sweep.add_by_channel(seconds, &partials[2 * channels * chunk + channels]);
  });
  for (int64_t chunk = 1; chunk < sweep.chunks(); ++chunk) {
    for (int64_t i = 0; i < 2 * channels; ++i) partials[i] += partials[2 * channels * chunk + i];
  }

  double* sums = exchange.sums != nullptr ? exchange.sums : partials.data();
  for (int c = 0; c < channels; ++c) {
    const SumPair local = finisher.local(c, {partials[c], partials[channels + c]});
    sums[c] = local.first;
    sums[channels + c] = local.second;
  }
  if (exchange.sums != nullptr) exchange.run();
  for (int c = 0; c < channels; ++c) finisher.global(c, {sums[c], sums[channels + c]});
}

// The extremes at each position of a span.
class Extremes {
 public:
  explicit Extremes(const Sweep& sweep) : lows_(sweep.zeros()), highs_(sweep.zeros()) {}

  auto recorder() {
    return [lows = lows_.data(), highs = highs_.data()](int64_t j, float value) {
      lows[j] = smaller(lows[j], value);
      highs[j] = larger(highs[j], value);
    };
  }

  [[nodiscard]] float lowest() const { return std::ranges::min(lows_); }
  [[nodiscard]] float highest() const { return std::ranges::max(highs_); }

 private:
  std::vector<float> lows_;
  std::vector<float> highs_;
};

void widen(ValueRange* observed, ValueRange seen) {
  if (observed == nullptr) return;
#pragma omp critical(qat_observe)
  *observed = {larger(observed->below, seen.below), larger(observed->above, seen.above)};
}

template <Form kForm, class Output>
void forward_pass(InstructionSet instructions, const Epilogue& epilogue, Output* output) {
  using Math = ElementMath<kForm>;
  const Sweep sweep(epilogue);
  const Affine coefficients(epilogue, sweep);
  parallel_for(instructions, sweep.chunks(), [&](int64_t chunk) {
    Extremes affines(sweep);
    Extremes points(sweep);
    sweep.each(chunk, [output, math = Math(epilogue),
                       convolution = static_cast<const float*>(epilogue.convolution),
                       second_of = coefficients.second<kForm>(),
                       affine_of = coefficients.function(), see_affine = affines.recorder(),
                       see_point = points.recorder()](int64_t i, int64_t j) {
      const float affine = affine_of(convolution[i], j);
      const CurvePoint point = math.point(affine, second_of(i, j));
      if (Math::kInner) see_affine(j, affine);
      see_point(j, point.value);
      if constexpr (std::is_integral_v<Output>) {
        output[i] = math.output_steps(point);
      } else {
        output[i] = math.output(point);
      }
    });
    widen(epilogue.inner.observed, {0 - affines.lowest(), affines.highest()});
    widen(epilogue.output.observed, activated_extent(epilogue, points.lowest(), points.highest()));
  });
}

// Backward's first pass, which is also its last unless batch norm is live.
template <Form kForm, bool kSecond, bool kLive>
void reduce_gradient(InstructionSet instructions, const Epilogue& epilogue,
                     const OutputGradient& gradient, int64_t total_rows,
                     const SumExchange& exchange) {
  using Math = ElementMath<kForm>;
  const Sweep sweep(epilogue);
  const Affine coefficients(epilogue, sweep);
  const std::vector<float> means_or_gains =
      sweep.coefficients(kLive ? epilogue.arrays.mean : epilogue.arrays.gain);
  const auto terms =
      [math = Math(epilogue), convolution = static_cast<float*>(epilogue.convolution),
       second_of = coefficients.second<kForm>(), first = static_cast<float*>(gradient.first),
       second = static_cast<const float*>(gradient.second), affine_of = coefficients.function(),
       mean_or_gain = means_or_gains.data()](int64_t i, int64_t j) -> Terms<float> {
    const float stored = convolution[i];
    const float affine = affine_of(stored, j);
    const float sum_gradient = math.sum_gradient(math.point(affine, second_of(i, j)),
                                                 kSecond ? first[i] + second[i] : first[i]);
    if (Math::kResidual || ((kSecond || Math::kCurved) && kLive)) first[i] = sum_gradient;
    const float affine_gradient = math.affine_gradient(affine, sum_gradient);
    if (kLive) return {affine_gradient, affine_gradient * (stored - mean_or_gain[j])};
    convolution[i] = affine_gradient * mean_or_gain[j];
    return {affine_gradient, affine_gradient * stored};
  };
  sum_channels(instructions, epilogue, sweep, terms,
               GradientFinisher{epilogue.arrays, epilogue.first_channel, total_rows}, exchange);
}

void apply_norm_gradient(InstructionSet instructions, const Epilogue& epilogue,
                         const float* gradient) {
  const Sweep sweep(epilogue);
  const Affine coefficients(epilogue, sweep);
  const std::vector<float> gains = sweep.coefficients(epilogue.arrays.gain);
  const std::vector<float> slopes = sweep.coefficients(epilogue.arrays.slope);
  const std::vector<float> offsets = sweep.coefficients(epilogue.arrays.offset);
  parallel_for(instructions, sweep.chunks(), [&](int64_t chunk) {
    sweep.each(chunk, [gradient, stage = first_stage(epilogue),
                       convolution = static_cast<float*>(epilogue.convolution),
                       affine_of = coefficients.function(), gain = gains.data(),
                       slope = slopes.data(), offset = offsets.data()](int64_t i, int64_t j) {
      const float stored = convolution[i];
      convolution[i] = multiply_add(stage.pass(affine_of(stored, j), gradient[i]), gain[j],
                                    multiply_add(stored, slope[j], offset[j]));
    });
  });
}

}  // namespace

void normalize(InstructionSet instructions, const Epilogue& epilogue, const BatchStatistics& norm,
               const SumExchange& exchange) {
  if (norm.moments != nullptr) {
    const NormFinisher<float> finisher = {epilogue, norm};
    for (int c = 0; c < epilogue.channels; ++c) {
      finisher.global(c, {norm.moments[c], norm.moments[epilogue.channels + c]});
    }
    return;
  }
  const Sweep sweep(epilogue);
  const auto* convolution = static_cast<const float*>(epilogue.convolution);
  const std::vector<float> pivots = sweep.repeat(convolution);
  with_constant(norm.synchronized, [&](auto synchronized) {
    using Sum = std::conditional_t<synchronized(), double, float>;
    const auto terms = [convolution, pivot = pivots.data()](int64_t i, int64_t j) -> Terms<Sum> {
      const Sum deviation = static_cast<Sum>(convolution[i]) - pivot[j];
      return {deviation, deviation * deviation};
    };
    sum_channels(instructions, epilogue, sweep, terms, NormFinisher<float>{epilogue, norm},
                 exchange);
  });
}

void forward(InstructionSet instructions, const Epilogue& epilogue, void* output) {
  with_form(epilogue, [&](auto form) {
    epilogue.writes_steps
        ? forward_pass<form()>(instructions, epilogue, static_cast<int16_t*>(output))
        : forward_pass<form()>(instructions, epilogue, static_cast<float*>(output));
  });
}

void backward(InstructionSet instructions, const Epilogue& epilogue, const OutputGradient& gradient,
              const BatchStatistics* norm, const SumExchange& exchange) {
  with_form(epilogue, [&](auto form) {
    with_constant(gradient.second != nullptr, [&](auto second) {
      constexpr bool kSecond = second() && !ElementMath<form()>::kCurved;
      if (norm == nullptr) {
        reduce_gradient<form(), kSecond, false>(instructions, epilogue, gradient, 0, {});
      } else {
        reduce_gradient<form(), kSecond, true>(instructions, epilogue, gradient, norm->total_rows,
                                               exchange);
      }
    });
  });
  if (norm != nullptr) {
    apply_norm_gradient(instructions, epilogue, static_cast<const float*>(gradient.first));
  }
}

}  // namespace qat::cpu
