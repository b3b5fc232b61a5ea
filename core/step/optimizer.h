#pragma once

#include "core/dist/group.h"
#include "core/kernels/kernels.h"
#include "core/state/workspace.h"
#include "core/step/options.h"

namespace qat {

// Judges each step's gradients and applies them, all on the device. In fp16 it scales the loss.
class Optimizer {
 public:
  Optimizer(const Model& model, const Workspace& workspace, Kernels& kernels, Group& group,
            const StepOptions& options);

  void reset();
  void set_learning_rate(double rate) { learning_rate_.fill_(rate); }
  // Once all ranks hold the same gradients. It leaves its verdict on the device.
  void update(const OptimizerOptions& options);

  [[nodiscard]] at::Tensor loss_scale() const { return counters_[1]; }
  [[nodiscard]] const at::Tensor& verdict() const { return verdict_; }  // A Verdict, as floats.

  // Views of the moments, the step count and which weights are pruned.
  [[nodiscard]] NamedTensors state() const;
  // Views too, and empty unless the type is fp16.
  [[nodiscard]] NamedTensors loss_scaling_state() const;

 private:
  const Model& model_;
  const Workspace& workspace_;
  Kernels& kernels_;
  Group& group_;
  float clip_norm_;
  bool scales_loss_;
  at::Tensor first_moments_;
  at::Tensor second_moments_;
  at::Tensor pruned_;    // Laid out like the parameters, if they keep their zeros.
  at::Tensor counters_;  // OptimizerCounters.
  at::Tensor learning_rate_;
  at::Tensor verdict_;
};

}  // namespace qat
