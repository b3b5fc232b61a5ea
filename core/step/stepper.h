#pragma once

#include <functional>
#include <optional>
#include <set>
#include <vector>

#include "core/dist/group.h"
#include "core/step/loss.h"
#include "core/engine/network.h"
#include "core/engine/transfers.h"
#include "core/step/buckets.h"
#include "core/step/oscillation_control.h"
#include "core/step/phase_rules.h"
#include "core/step/range_keeper.h"
#include "core/step/teacher.h"

namespace qat {

struct StepOptions {
  TrainingOptions training;
  Normalization normalization;
  QuantizationOptions quantization;
  DistillationOptions distillation;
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

// Goes over the same batches each time that it is called, and passes each one and this rank's
// request to `visit`, which returns the highest request of any rank.
using BatchVisit = std::function<int(const StepInput& batch, int request)>;
using Batches = std::function<void(const BatchVisit& visit)>;

// Takes training steps. After each one, every rank holds the same state.
class Stepper {
 public:
  Stepper(const Model& model, Kernels& kernels, Group& group, StepOptions options);

  void begin_phase(const PhaseRules& rules);
  void reset_optimizer();
  // Frees the memory that the CUDA graph holds. Later steps capture a new one.
  void release_graph();

  // Gives every quantizer its first range, from the float model.
  void calibrate(const Batches& batches);
  void calibrate(const StepInput& batch);

  // Says that the next quantized step is this one of so many.
  void seek(int64_t quantized_step, int64_t quantized_steps);
  // From now on the loss includes distillation. The teacher must outlive this.
  void learn_from(Teacher& teacher);
  // Until this is called with null, steps are timed by part, and so run without a CUDA graph.
  void profile_with(StepProfile* profile);

  // Sets the running statistics of `copy`, a model like this one's, to the mean of those that its
  // batch norms see in `batches`.
  void reestimate_norms(const Model& copy, const Batches& batches);

  // Starts a step. On a GPU `input` is read until the step's report has been taken, and every
  // launch must be followed by take_report().
  void launch(const StepInput& input, double learning_rate, int request = 0);

  // The oldest report. On a GPU the newest step is left running, so that the device never idles,
  // and there is none after the first launch.
  std::optional<StepReport> take_report();
  // Waits for the step that take_report() left running, if any.
  std::optional<StepReport> finish();

  // Views of the optimizer's moments and step count, and of what the quantizers remember.
  [[nodiscard]] NamedTensors optimizer_state() const;
  // Views too, and empty unless the type is fp16.
  [[nodiscard]] NamedTensors loss_scaling_state() const;
  // The last step's, averaged over ranks and before clipping, laid out like the parameters.
  [[nodiscard]] const at::Tensor& gradients() const { return workspace_.gradients(); }

 private:
  void run_step(const std::vector<at::Tensor>& input);
  void run_backward(const at::Tensor& logit_gradient, int64_t pass_index,
                    std::vector<Group::Pending>& exchanges);
  [[nodiscard]] Loss loss_of(const at::Tensor& logits, const at::Tensor& images,
                             const at::Tensor& labels);
  void finish_exchanges(std::vector<Group::Pending>& exchanges);
  void apply_update();
  void update_quantizers();
  // Runs a batch forward only, and returns the highest request.
  int survey(Network& network, const Tally& tally, const ForwardOptions& pass, const StepInput& batch,
             int request);
  [[nodiscard]] ForwardOptions make_pass(Mode mode) const;
  [[nodiscard]] at::Tensor loss_scale() const { return counters_[1]; }

  const Model& model_;
  Kernels& kernels_;
  Group& group_;
  StepOptions options_;
  Workspace workspace_;
  Network network_;
  std::vector<Bucket> buckets_;
  RangeKeeper ranges_;
  OscillationControl oscillations_;
  Teacher* teacher_ = nullptr;
  StepProfile* profile_ = nullptr;
  PhaseRules rules_;
  std::set<int64_t> start_steps_;
  int64_t quantized_step_ = 0;
  int64_t quantized_steps_ = 1;

  at::Tensor first_moments_;
  at::Tensor second_moments_;
  at::Tensor counters_;  // OptimizerCounters.
  at::Tensor learning_rate_;
  at::Tensor range_learning_rate_;
  at::Tensor verdict_;
  at::Tensor report_;

  Uploads uploads_;
  Downloads reports_;
  int64_t steps_since_release_ = 0;
  std::function<void()> replay_;
};

}  // namespace qat
