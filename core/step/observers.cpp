#include "core/step/observers.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros_like.h>

#include <array>
#include <bit>

#include "core/kernels/arguments.h"
#include "core/quant/named.h"

namespace qat {
namespace {

// A search tries the shares 1/64, 2/64, ... of the whole range.
constexpr unsigned kShares = 64;

at::Tensor column(const at::Tensor& matrix, int64_t index) { return matrix.narrow(1, index, 1); }
at::Tensor bin_width(const Observation& seen) { return seen.span.sum(1, true) / kBins; }
at::Tensor nonzero_counts(const Observation& seen) { return seen.counts.slice(1, 0, kBins); }

at::Tensor bin_centres(const Observation& seen) {
  return (at::arange(kBins, seen.span.options()) + 0.5) * bin_width(seen) - column(seen.span, 0);
}

// The lowest and highest code of each grid, less the zero point.
struct Steps {
  explicit Steps(const at::Tensor& grids)
      : lowest(column(grids, 2) - column(grids, 1)), highest(column(grids, 3) - column(grids, 1)) {}

  at::Tensor lowest;
  at::Tensor highest;
};

// The share whose cost(share) is least, for each row. Of two equal ones it takes the wider.
at::Tensor cheapest_share(const at::Tensor& power_of_two, const auto& cost) {
  std::vector<at::Tensor> costs;
  for (unsigned share = kShares; share > 0; --share) {
    costs.push_back(cost(static_cast<double>(share) / kShares));
    if (!std::has_single_bit(share)) costs.back().masked_fill_(power_of_two, kInfinity);
  }
  return 1 - at::cat(costs, 1).argmin(1, true).to(at::kFloat) / kShares;
}

at::Tensor minmax(const Observation& seen) { return seen.range.maximum(seen.seen); }

at::Tensor moving_average(const Observation& seen) { return seen.seen; }

// Drops whole bins from each end, for as long as they hold no more than the tail's share.
at::Tensor percentile(const Observation& seen) {
  const at::Tensor tail = seen.counts.sum(1, true, at::kDouble) * (1 - seen.percentile / 100);
  const auto dropped = [&](const at::Tensor& counts) {
    return (counts.cumsum(1) <= tail).sum(1, true);
  };
  const at::Tensor counts = nonzero_counts(seen);
  const at::Tensor bins = at::cat({dropped(counts), dropped(counts.flip(1))}, 1);
  return (seen.span - bins * bin_width(seen)).clamp_min(0);
}

at::Tensor mse(const Observation& seen) {
  return seen.span * least_error_share(bin_centres(seen), nonzero_counts(seen).to(at::kFloat),
                                       seen.span_grid, seen.power_of_two);
}

// TensorRT's: the least KL divergence between the clipped histogram and one in which each code's
// count is spread evenly over its occupied bins.
at::Tensor entropy(const Observation& seen) {
  const at::Tensor counts = nonzero_counts(seen).to(at::kDouble);
  const at::Tensor bins = at::arange(kBins, seen.counts.options());
  const at::Tensor positions = bin_centres(seen) / column(seen.span_grid, 0);
  const Steps steps(seen.span_grid);
  const auto sums_by = [&](const at::Tensor& groups, const at::Tensor& values) {
    return at::zeros_like(values).scatter_add_(1, groups, values);
  };
  const auto divergence = [&](double share) {
    const at::Tensor codes = (positions / share).round_();
    const at::Tensor first = (codes < steps.lowest).sum(1, true).clamp_max(kBins - 1);
    const at::Tensor last = ((codes <= steps.highest).sum(1, true) - 1).clamp_min(0);
    const at::Tensor clipped = sums_by(bins.expand_as(counts).clamp(first, last), counts);
    const at::Tensor code_index = (codes != codes.roll(1, 1)).slice(1, 1).cumsum(1);
    const at::Tensor groups = at::cat({at::zeros_like(first), code_index}, 1);
    const at::Tensor occupied = (clipped > 0).to(at::kDouble);
    const at::Tensor kept = counts * (bins >= first) * (bins <= last);
    const at::Tensor spread =
        (sums_by(groups, kept) / sums_by(groups, occupied).clamp_min(1)).gather(1, groups) *
        occupied;
    const at::Tensor p = clipped / clipped.sum(1, true);
    const at::Tensor q = spread / spread.sum(1, true);
    // With fewer bins than codes, the histogram no longer shows what rounding loses.
    const at::Tensor too_narrow = last - first < (steps.highest - steps.lowest) * (share < 1);
    return at::where(p > 0, p * (p / q).log(), 0)
        .sum(1, true)
        .nan_to_num(kInfinity, kInfinity)
        .masked_fill_(too_narrow, kInfinity);
  };
  return seen.span * cheapest_share(seen.power_of_two, divergence);
}

struct NamedObserver {
  std::string_view name;
  at::Tensor (*function)(const Observation&);
};

constexpr auto kFunctions = std::to_array<NamedObserver>({{"minmax", minmax},
                                                          {"moving_average", moving_average},
                                                          {"percentile", percentile},
                                                          {"mse", mse},
                                                          {"entropy", entropy}});

}  // namespace

at::Tensor observe(std::string_view observer, const Observation& observation) {
  return row_named(kFunctions, observer, "observer").function(observation);
}

at::Tensor least_error_share(const at::Tensor& values, const at::Tensor& counts,
                             const at::Tensor& grids, const at::Tensor& power_of_two) {
  const at::Tensor positions = values / column(grids, 0);
  const Steps steps(grids);
  return cheapest_share(power_of_two, [&](double share) {
    const at::Tensor errors = (positions / share)
                                  .round_()
                                  .clamp_(steps.lowest, steps.highest)
                                  .mul_(share)
                                  .sub_(positions)
                                  .square_();
    return (counts.defined() ? errors.mul_(counts) : errors).sum(1, true);
  });
}

}  // namespace qat
