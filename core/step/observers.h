#pragma once

// Observers turn what a batch showed into a range. They are ATen calls on all of their quantizers
// at once, and read no value on the host.

#include <ATen/core/Tensor.h>

#include <string_view>

namespace qat {

// Each tensor has a row for each quantizer. Ranges are pairs, as in ValueRange.
struct Observation {
  at::Tensor range;  // So far.
  at::Tensor seen;   // The batch's extremes.

  // For observers that read a histogram.
  at::Tensor counts;  // As in Histogram, and of all ranks.
  at::Tensor span;
  at::Tensor span_grid;     // The Grid that fits the span.
  at::Tensor power_of_two;  // A column of flags.
  double percentile = 100;
};

// The range that the named observer wants.
at::Tensor observe(std::string_view observer, const Observation& observation);

// For each row of `values`, the share of its grid's range that has the least squared error.
// `counts` weigh the values, unless they are undefined.
at::Tensor least_error_share(const at::Tensor& values, const at::Tensor& counts,
                             const at::Tensor& grids, const at::Tensor& power_of_two);

}  // namespace qat
