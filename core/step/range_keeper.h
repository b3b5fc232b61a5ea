#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/dist/group.h"
#include "core/kernels/kernels.h"
#include "core/step/range_learner.h"

namespace qat {

// Sets a model's ranges and grids from what its passes record, the same on every rank.
class RangeKeeper {
 public:
  RangeKeeper(const Model& model, const Workspace& workspace, Kernels& kernels, Group& group,
              const QuantizationOptions& options);

  // Calibration goes over its batches once for their extents, and again for histograms if any
  // observer reads them. The tally must hold the extents of all ranks.
  void note_calibration_extents(int64_t batch);
  [[nodiscard]] std::span<const Histogram> calibration_histograms() const {
    return calibration_.histograms;
  }
  void finish_calibration();

  // A step with live ranges calls these in order.
  void clear();
  [[nodiscard]] std::span<const Histogram> histograms() const { return training_.histograms; }
  [[nodiscard]] bool learns() const { return learner_.has_value(); }
  void start_exchanges(std::vector<Group::Pending>& exchanges);
  // Leaves the ranges to move towards in the tally, and returns how far each moves.
  const float* choose_ranges(const RangeLearner::Step& step);
  void fit_grids();

  // Views of what a resume needs, besides the model.
  [[nodiscard]] NamedTensors state() const;

 private:
  // The quantizers that each observer serves.
  struct Plan {
    std::map<std::string, at::Tensor> rows;
    std::vector<Histogram> histograms;  // Empty if no observer reads one.
  };

  [[nodiscard]] Plan make_plan(bool with_learned);
  void run_observers(const Plan& plan, const at::Tensor& ranges, const at::Tensor& seen,
                     const at::Tensor& wanted);
  void fit(const at::Tensor& ranges, const at::Tensor& grids);
  void calibrate_weights();

  const Model& model_;
  const Workspace& workspace_;
  Kernels& kernels_;
  Group& group_;
  double percentile_;
  // A row for each quantizer.
  at::Tensor schemes_;
  at::Tensor power_of_two_;
  at::Tensor rates_;
  at::Tensor spans_;  // Of the histograms: the extents of the step before.
  at::Tensor span_grids_;
  at::Tensor counts_;
  Plan calibration_;
  Plan training_;
  std::optional<RangeLearner> learner_;
};

}  // namespace qat
