#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/dist/group.h"
#include "core/engine/network.h"
#include "core/engine/transfers.h"
#include "core/train/buckets.h"
#include "core/train/phase_rules.h"

namespace qat {

struct StepOptions {
  TrainingOptions training;
  Normalization normalization;
  double range_momentum = 0.01;
  ElementType type = ElementType::kFloat32;
  bool cuda_graph = false;
  bool second_moments = false;  // Some phase's optimizer is not SGD.
};

// One rank's images for a step: `accumulation` batches, end to end, in the host's memory.
struct StepInput {
  at::Tensor images;  // uint8, NHWC.
  at::Tensor labels;
  at::Tensor dropout_keys;
};

// The same on every rank.
struct StepReport {
  double loss = 0;
  double gradient_norm = 0;
  bool accepted = false;  // If not, the step changed no weight, statistic or range.
  bool diverged = false;
  int request = 0;  // The highest that any rank passed to launch().
};

// Takes training steps. After each one, every rank holds the same state.
class Stepper {
 public:
  Stepper(const Model& model, Kernels& kernels, Group& group, StepOptions options);

  void begin_phase(const PhaseRules& rules);
  void reset_optimizer();
  // Frees the memory that the CUDA graph holds. Later steps capture a new one.
  void release_graph();

  // Sets the ranges to the mean extents of the float model, over batches 0 to `index`. Returns
  // the highest `request` of any rank.
  int calibrate(const StepInput& input, int64_t index, int request = 0);

  // Starts a step. On a GPU `input` is read until the step's report has been taken, and every
  // launch must be followed by take_report().
  void launch(const StepInput& input, double learning_rate, int request = 0);

  // The oldest report. On a GPU the newest step is left running, so that the device never idles,
  // and there is none after the first launch.
  std::optional<StepReport> take_report();
  // Waits for the step that take_report() left running, if any.
  std::optional<StepReport> finish();

  // Views of the optimizer's moments and step count.
  [[nodiscard]] NamedTensors optimizer_state() const;
  // Views too, and empty unless the type is fp16.
  [[nodiscard]] NamedTensors loss_scaling_state() const;
  // The last step's, averaged over ranks and before clipping, laid out like the parameters.
  [[nodiscard]] const at::Tensor& gradients() const { return workspace_.gradients(); }

 private:
  void run_step(const std::vector<at::Tensor>& input);
  void run_backward(const at::Tensor& logit_gradient, int64_t pass_index,
                    std::vector<Group::Pending>& exchanges);
  void apply_update();
  void clear_tally();
  [[nodiscard]] Pass make_pass(Mode mode) const;
  [[nodiscard]] at::Tensor loss_scale() const { return counters_[1]; }

  const Model& model_;
  Kernels& kernels_;
  Group& group_;
  StepOptions options_;
  Workspace workspace_;
  Network network_;
  std::vector<Bucket> buckets_;
  PhaseRules rules_;

  at::Tensor first_moments_;
  at::Tensor second_moments_;
  at::Tensor counters_;  // OptimizerCounters.
  at::Tensor learning_rate_;
  at::Tensor verdict_;
  at::Tensor report_;

  Uploads uploads_;
  Downloads reports_;
  int64_t steps_since_release_ = 0;
  std::function<void()> replay_;
};

}  // namespace qat
