#include "core/kernels/cpu/epilogue.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "core/kernels/arithmetic/channels.h"
#include "core/kernels/arithmetic/dispatch.h"
#include "core/kernels/cpu/parallel.h"

namespace qat::cpu {
namespace {

constexpr int64_t kVectorFloats = 16;
constexpr int64_t kMinSpan = 256;
constexpr int64_t kMinChunkElements = 1 << 16;
constexpr int64_t kMaxChunks = 64;

// Cuts a tensor into spans of whole rows and whole vectors, so that the inner loop is long and has
// no tail even with 3 or 24 channels. Spans are grouped into chunks by the tensor's size alone,
// which makes sums independent of the number of threads.
class Sweep {
 public:
  explicit Sweep(const Epilogue& epilogue)
      : channels_(epilogue.channels),
        first_channel_(epilogue.first_channel),
        elements_(epilogue.rows * channels_),
        chunks_(std::clamp<int64_t>(elements_ / kMinChunkElements, 1, kMaxChunks)) {
    const int64_t period = std::lcm(channels_, kVectorFloats);
    span_ = period * ((kMinSpan + period - 1) / period);
  }

  [[nodiscard]] int64_t chunks() const { return chunks_; }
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

  void add_by_channel(const std::vector<float>& lanes, double* sums) const {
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

struct Terms {
  float first;
  float second;
};

// Sums terms(element, position) over each channel's rows, and hands the sums to `finisher`.
template <class Body, class Finisher>
void sum_channels(InstructionSet instructions, const Epilogue& epilogue, const Sweep& sweep,
                  const Body& terms, const Finisher& finisher, const SumExchange& exchange) {
  const int64_t channels = epilogue.channels;
  std::vector<double> partials(2 * channels * sweep.chunks());
  parallel_for(instructions, sweep.chunks(), [&](int64_t chunk) {
    std::vector<float> firsts = sweep.zeros();
    std::vector<float> seconds = sweep.zeros();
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

void widen(Extent* observed, Extent seen) {
  if (observed == nullptr) return;
#pragma omp critical(qat_observe)
  *observed = {larger(observed->below, seen.below), larger(observed->above, seen.above)};
}

// gain * convolution + shift, for the stored convolution.
class Affine {
 public:
  Affine(const Epilogue& epilogue, const Sweep& sweep)
      : gains_(sweep.coefficients(epilogue.arrays.gain, unit_of(epilogue.input_grid))),
        shifts_(sweep.coefficients(epilogue.arrays.shift)) {}

  [[nodiscard]] auto function() const {
    return [gains = gains_.data(), shifts = shifts_.data()](float stored, int64_t j) {
      return multiply_add(stored, gains[j], shifts[j]);
    };
  }

 private:
  std::vector<float> gains_;
  std::vector<float> shifts_;
};

template <bool kResidual>
void forward_pass(InstructionSet instructions, const Epilogue& epilogue, float* output) {
  const Sweep sweep(epilogue);
  const Affine coefficients(epilogue, sweep);
  parallel_for(instructions, sweep.chunks(), [&](int64_t chunk) {
    Extremes affines(sweep);
    Extremes sums(sweep);
    sweep.each(chunk, [output, math = ElementMath<kResidual>(epilogue),
                       convolution = static_cast<const float*>(epilogue.convolution),
                       residual = static_cast<const float*>(epilogue.residual),
                       affine_of = coefficients.function(), see_affine = affines.recorder(),
                       see_sum = sums.recorder()](int64_t i, int64_t j) {
      const float affine = affine_of(convolution[i], j);
      const float sum = math.sum(affine, kResidual ? residual[i] : 0);
      if (kResidual) see_affine(j, affine);
      see_sum(j, sum);
      output[i] = math.output(sum);
    });
    widen(epilogue.before_add.observed, {0 - affines.lowest(), affines.highest()});
    widen(epilogue.output.observed, activated_extent(epilogue, sums.lowest(), sums.highest()));
  });
}

// Backward's first pass, which is also its last unless batch norm is live.
template <bool kResidual, bool kSecond, bool kLive>
void reduce_gradient(InstructionSet instructions, const Epilogue& epilogue,
                     const OutputGradient& gradient, int64_t total_rows,
                     const SumExchange& exchange) {
  const Sweep sweep(epilogue);
  const Affine coefficients(epilogue, sweep);
  const std::vector<float> means_or_gains =
      sweep.coefficients(kLive ? epilogue.arrays.mean : epilogue.arrays.gain);
  const auto terms = [math = ElementMath<kResidual>(epilogue),
                      convolution = static_cast<float*>(epilogue.convolution),
                      residual = static_cast<const float*>(epilogue.residual),
                      first = static_cast<float*>(gradient.first),
                      second = static_cast<const float*>(gradient.second),
                      affine_of = coefficients.function(),
                      mean_or_gain = means_or_gains.data()](int64_t i, int64_t j) -> Terms {
    const float stored = convolution[i];
    const float affine = affine_of(stored, j);
    const float sum_gradient = math.sum_gradient(math.sum(affine, kResidual ? residual[i] : 0),
                                                 kSecond ? first[i] + second[i] : first[i]);
    if (kResidual || (kSecond && kLive)) first[i] = sum_gradient;
    const float affine_gradient = math.affine_gradient(affine, sum_gradient);
    if (kLive) return {affine_gradient, affine_gradient * (stored - mean_or_gain[j])};
    convolution[i] = affine_gradient * mean_or_gain[j];
    return {affine_gradient, 0};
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

void normalize(InstructionSet instructions, const Epilogue& epilogue, const LiveNorm& norm,
               const SumExchange& exchange) {
  const Sweep sweep(epilogue);
  const auto* convolution = static_cast<const float*>(epilogue.convolution);
  const std::vector<float> pivots = sweep.repeat(convolution);
  const auto terms = [convolution, pivot = pivots.data()](int64_t i, int64_t j) -> Terms {
    const float deviation = convolution[i] - pivot[j];
    return {deviation, deviation * deviation};
  };
  sum_channels(instructions, epilogue, sweep, terms, NormFinisher<float>{epilogue, norm}, exchange);
}

void forward(InstructionSet instructions, const Epilogue& epilogue, float* output) {
  with_constant(epilogue.residual != nullptr,
                [&](auto residual) { forward_pass<residual()>(instructions, epilogue, output); });
}

void backward(InstructionSet instructions, const Epilogue& epilogue, const OutputGradient& gradient,
              const LiveNorm* norm, const SumExchange& exchange) {
  with_constant(epilogue.residual != nullptr, [&](auto residual) {
    with_constant(gradient.second != nullptr, [&](auto second) {
      if (norm == nullptr) {
        reduce_gradient<residual(), second(), false>(instructions, epilogue, gradient, 0, {});
      } else {
        reduce_gradient<residual(), second(), true>(instructions, epilogue, gradient,
                                                    norm->total_rows, exchange);
      }
    });
  });
  if (norm != nullptr) {
    apply_norm_gradient(instructions, epilogue, static_cast<const float*>(gradient.first));
  }
}

}  // namespace qat::cpu
