#pragma once

#include <optional>

#include "core/step/stepper.h"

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

  const Model& refresh(Stepper& stepper, const PhaseRules& rules, const Batches& batches);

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

// The tensors with which a checkpoint deploys `model` in place of the trained one.
NamedTensors as_deployed(const Model& model);

// Fills `destination` with what a checkpoint deploys: the copy if it holds one, or else the trained
// model.
void restore_deployed(const NamedTensors& destination, const NamedTensors& checkpoint,
                      const std::string& source);

}  // namespace qat
