#pragma once

#include <optional>
#include <vector>

#include "core/engine/downloads.h"
#include "core/engine/network.h"
#include "core/step/batch_source.h"
#include "core/step/buckets.h"
#include "core/step/loss.h"
#include "core/step/optimizer.h"
#include "core/step/quantizer_control.h"
#include "core/step/replay.h"
#include "core/step/teacher.h"

namespace qat {

// The same on every rank.
struct StepReport {
  double loss = 0;
  double gradient_norm = 0;
  bool accepted = false;  // If not, the step changed no weight, statistic or range.
  bool diverged = false;
  int request = 0;  // The highest that any rank passed to launch().
};

// With batch norm synchronized over `group`, if the options ask for that.
ForwardOptions forward_options(Mode mode, const StepOptions& options, Group& group);

// Takes training steps. After each one, every rank holds the same state.
class Stepper {
 public:
  Stepper(const Model& model, Kernels& kernels, Group& group, StepOptions options);

  [[nodiscard]] const StepOptions& options() const { return options_; }
  [[nodiscard]] Optimizer& optimizer() { return optimizer_; }

  void begin_phase(const PhaseRules& rules);
  // Once the post-training passes have given the model its grids.
  void begin_qat() { quantizers_.oscillations().start(); }
  // Says that the next quantized step is this one of so many.
  void seek(int64_t step, int64_t steps) { quantizers_.seek(step, steps); }
  // From now on the loss includes distillation. The teacher must outlive this.
  void learn_from(Teacher& teacher);
  // Until this is called with null, steps are timed by part, and so run without a CUDA graph.
  void profile_with(StepProfile* profile);
  // Frees the memory that the CUDA graph holds. Later steps capture a new one.
  void release_graph() { replay_.release(); }

  // Starts a step on what a BatchSource gave. Every launch must be followed by take_report().
  void launch(const StepInput& input, double learning_rate, int request = 0);
  // The oldest report. On a GPU the newest step is left running, so that the device never idles,
  // and there is none after the first launch.
  std::optional<StepReport> take_report();
  // Waits for the step that take_report() left running, if any.
  std::optional<StepReport> finish();

  // Views of the optimizer's state, and of what the quantizers remember.
  [[nodiscard]] NamedTensors state() const;
  // The last step's, averaged over ranks and before clipping, laid out like the parameters.
  [[nodiscard]] const at::Tensor& gradients() const { return workspace_.gradients(); }

 private:
  using Exchanges = std::vector<Group::Pending>;

  void run_step(const StepInput& input);
  [[nodiscard]] ForwardOptions begin_forward();
  [[nodiscard]] Loss loss_of(const at::Tensor& logits, const StepInput& input);
  void run_backward(const at::Tensor& logit_gradient, int64_t part, Exchanges& exchanges);
  void apply_gradients(Exchanges& exchanges);

  const Model& model_;
  Kernels& kernels_;
  Group& group_;
  StepOptions options_;
  Workspace workspace_;
  Network network_;
  std::vector<Bucket> buckets_;
  Optimizer optimizer_;
  QuantizerControl quantizers_;
  Teacher* teacher_ = nullptr;
  StepProfile* profile_ = nullptr;
  PhaseRules rules_;
  Replay replay_;
  at::Tensor report_;
  at::Tensor class_weights_;
  Downloads reports_;
};

}  // namespace qat
