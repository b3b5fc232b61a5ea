#include "core/kernels/arithmetic/ranges.h"

#include <array>

#include "core/kernels/cpu/epilogue.h"
#include "core/kernels/cpu/parallel.h"
#include "core/kernels/cpu/sweep.h"

namespace qat::cpu {
namespace {

constexpr int64_t kImagesPerTask = 8;

using Counts = std::array<int32_t, kBins + 1>;

void add_counts(const Histogram& histogram, const Counts& counts) {
  if (histogram.counts == nullptr) return;
#pragma omp critical(qat_count)
  for (int bin = 0; bin <= kBins; ++bin) histogram.counts[bin] += counts[bin];
}

template <Form kForm>
void count_images(const Epilogue& epilogue, const Sample& sample, int64_t begin, int64_t end) {
  const RangeMath<kForm> math(epilogue);
  const ElementReader<float> reader(epilogue);
  const Binning inner_bins(epilogue.inner.histogram);
  const Binning output_bins(epilogue.output.histogram);
  const int channel_step = sample.stride % epilogue.channels;
  Counts inner = {};
  Counts output = {};
  for (int64_t image = begin; image < end; ++image) {
    const int64_t first = image * sample.image_elements;
    auto channel = static_cast<int>(first % epilogue.channels);
    for (int64_t i = first; i < first + sample.image_elements; i += sample.stride) {
      const float affine = reader.affine(i, channel);
      if (ElementMath<kForm>::kInner) ++inner[inner_bins.bin(affine)];
      ++output[output_bins.bin(math.activated(affine, reader.second<kForm>(i, channel)))];
      channel += channel_step;
      if (channel >= epilogue.channels) channel -= epilogue.channels;
    }
  }
  add_counts(epilogue.inner.histogram, inner);
  add_counts(epilogue.output.histogram, output);
}

// Makes a function(element, position in its span) of use(math, affine, second operand, element,
// position).
template <Form kForm, class Use>
auto recomputing(const Epilogue& epilogue, const Affine& coefficients, Use use) {
  return [use, math = RangeMath<kForm>(epilogue), affine_of = coefficients.function(),
          convolution = static_cast<const float*>(epilogue.convolution),
          second_of = coefficients.second<kForm>()](int64_t i, int64_t j) {
    use(math, affine_of(convolution[i], j), second_of(i, j), i, j);
  };
}

template <Form kForm>
void sum_chunk(const Epilogue& epilogue, const Sweep& sweep, const Affine& coefficients,
               int64_t chunk, const float* gradient, double* totals) {
  const int64_t span = sweep.span();
  std::vector<float> lanes(kRangeTerms * span);
  sweep.each(chunk, recomputing<kForm>(
                        epilogue, coefficients,
                        [gradient, span, sums = lanes.data()](const auto& math, float affine,
                                                              float second, int64_t i, int64_t j) {
                          const auto [inner, output] = math.terms(affine, second, gradient[i]);
                          if constexpr (ElementMath<kForm>::kInner) {
                            sums[j] += inner.rounding;
                            sums[span + j] += inner.below;
                            sums[2 * span + j] += inner.above;
                          }
                          sums[3 * span + j] += output.rounding;
                          sums[4 * span + j] += output.below;
                          sums[5 * span + j] += output.above;
                        }));
  for (int term = 0; term < kRangeTerms; ++term) {
    totals[term] = std::accumulate(&lanes[term * span], &lanes[term * span] + span, 0.0);
  }
}

}  // namespace

void count_values(InstructionSet instructions, const Epilogue& epilogue, const Sample& sample) {
  with_form(epilogue, [&](auto form) {
    const int64_t tasks = (sample.images + kImagesPerTask - 1) / kImagesPerTask;
    parallel_for(instructions, tasks, [&](int64_t task) {
      count_images<form()>(epilogue, sample, task * kImagesPerTask,
                           std::min<int64_t>(sample.images, (task + 1) * kImagesPerTask));
    });
  });
}

void soften_gradient(InstructionSet instructions, const Epilogue& epilogue, float* gradient) {
  const Sweep sweep(epilogue);
  const Affine coefficients(epilogue, sweep);
  const auto soften = [gradient, grid = *epilogue.output.grid](const auto& math, float affine,
                                                               float second, int64_t i, int64_t) {
    gradient[i] *= math.soft_slope(affine, second, grid);
  };
  with_form(epilogue, [&](auto form) {
    parallel_for(instructions, sweep.chunks(), [&](int64_t chunk) {
      sweep.each(chunk, recomputing<form()>(epilogue, coefficients, soften));
    });
  });
}

void sum_range_gradients(InstructionSet instructions, const Epilogue& epilogue,
                         const float* gradient) {
  const Sweep sweep(epilogue);
  const Affine coefficients(epilogue, sweep);
  std::vector<double> totals(kRangeTerms * sweep.chunks());
  with_form(epilogue, [&](auto form) {
    parallel_for(instructions, sweep.chunks(), [&](int64_t chunk) {
      sum_chunk<form()>(epilogue, sweep, coefficients, chunk, gradient,
                        &totals[kRangeTerms * chunk]);
    });
  });
  for (size_t i = kRangeTerms; i < totals.size(); ++i) totals[i % kRangeTerms] += totals[i];
  add_range_sums(epilogue.inner.sums, totals.data());
  add_range_sums(epilogue.output.sums, &totals[kRangeTerms / 2]);
}

}  // namespace qat::cpu
