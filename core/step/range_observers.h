#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "core/kernels/kernels.h"
#include "core/state/model.h"

namespace qat {

// Runs each activation quantizer's observer, and keeps the histograms that some of them read.
// It leaves out fixed ranges, and the moving average, which the update kernel computes alone.
class RangeObservers {
 public:
  // Calibration gives a learned range its start, and in training no observer touches it.
  enum class Learned : uint8_t { kObserved, kLeftOut };

  RangeObservers(const Model& model, Kernels& kernels, double percentile, Learned learned);

  [[nodiscard]] bool has_work() const { return !rows_.empty(); }
  // For each quantizer, or empty if no observer reads one. They span the model's histogram_spans().
  [[nodiscard]] std::span<const Histogram> histograms() const { return histograms_; }
  [[nodiscard]] const at::Tensor& counts() const { return counts_; }

  // Sets the rows of `wanted` that it serves, from the ranges so far and the extremes just seen.
  void run(const at::Tensor& ranges, const at::Tensor& seen, const at::Tensor& wanted);
  // Fits all of the model's grids to its ranges.
  void fit_grids() { fit(model_.ranges(), model_.grids()); }

 private:
  void fit(const at::Tensor& ranges, const at::Tensor& grids);

  const Model& model_;
  Kernels& kernels_;
  double percentile_;
  // A row for each quantizer.
  at::Tensor schemes_;
  at::Tensor power_of_two_;
  at::Tensor span_grids_;
  at::Tensor counts_;
  std::map<std::string, at::Tensor> rows_;  // The quantizers that each observer serves.
  std::vector<Histogram> histograms_;
};

}  // namespace qat
