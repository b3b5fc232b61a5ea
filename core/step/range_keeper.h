#pragma once

#include <optional>
#include <vector>

#include "core/dist/group.h"
#include "core/step/phase_rules.h"
#include "core/step/range_learner.h"
#include "core/step/range_observers.h"

namespace qat {

// Moves a model's ranges towards what its steps record, the same on every rank.
class RangeKeeper {
 public:
  RangeKeeper(const Model& model, const Workspace& workspace, Kernels& kernels, Group& group,
              const QuantizationOptions& options);

  // A step that updates ranges calls these in order.
  void clear();
  [[nodiscard]] std::span<const Histogram> histograms() const { return observers_.histograms(); }
  [[nodiscard]] bool learns() const { return learner_.has_value(); }
  void start_exchanges(std::vector<Group::Pending>& exchanges);
  // Leaves the ranges to move towards in the tally, and returns how far each moves.
  const float* choose_ranges(const RangeLearner::Step& step, Pins pins);
  void fit_grids() { observers_.fit_grids(); }

  // Views of what a resume needs, besides the model's state().
  [[nodiscard]] NamedTensors state() const;

 private:
  const Model& model_;
  const Workspace& workspace_;
  Group& group_;
  RangeObservers observers_;
  at::Tensor rates_;
  at::Tensor pinned_rates_;
  std::optional<RangeLearner> learner_;
};

}  // namespace qat
