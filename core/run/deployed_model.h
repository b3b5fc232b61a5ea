#pragma once

#include <optional>

#include "core/ptq/passes.h"
#include "core/recipe/recipe.h"

namespace qat {

// The model that is validated and exported: the trained one, or a copy of it with averaged weights
// or with batch norm estimated anew. Training never reads the copy.
class DeployedModel {
 public:
  DeployedModel(const Model& trained, const TrainingOptions& options, Kernels& kernels);

  // After each step. `steps` counts them since the run began, and anew from the start of QAT.
  void note_step(int64_t steps);
  // At the start of the run, and of QAT. That goes on from the average, if there was a float phase.
  void restart_average();
  void adopt_average();

  // `context_for` gives the batches for estimating a model's batch norms.
  const Model& refresh(const PhaseRules& rules,
                       const std::function<PassContext(const Model&)>& context_for);

  // Views of what a resume needs, and of what the last refresh() made, if that was a copy.
  [[nodiscard]] NamedTensors average_state() const;
  [[nodiscard]] NamedTensors copy_state() const;

 private:
  void fit_weight_scales(const Model& copy, const PhaseRules& rules);

  const Model& trained_;
  TrainingOptions options_;
  Kernels& kernels_;
  std::optional<Model> average_;
  std::optional<Model> copy_;
};

}  // namespace qat
