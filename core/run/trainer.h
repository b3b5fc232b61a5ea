#pragma once

#include "core/base/stopwatch.h"
#include "core/run/budget.h"
#include "core/run/deployed_model.h"
#include "core/run/distillation.h"
#include "core/run/forecast.h"
#include "core/run/post_training.h"
#include "core/run/recorder.h"
#include "core/run/step_meter.h"
#include "core/step/stepper.h"

namespace qat {

// Takes a run through its phases. Every rank has one, and they all take the same path.
class Trainer {
 public:
  explicit Trainer(const Run& run);

  // One that was reopened is saved at once, before any file changes that it was made from.
  void restore(const Checkpoint& checkpoint, bool was_reopened = false);

  // On a stop signal it saves, and throws Stopped.
  // If a budget asks for other widths, it saves and returns their placement. A new trainer, with
  // a model of that placement, then goes on from the checkpoint.
  [[nodiscard]] std::optional<Placement> train();
  [[nodiscard]] const Progress& progress() const { return progress_; }
  [[nodiscard]] const KnownLogits& known_logits() const { return recorder_.known_logits(); }

 private:
  void score_start();
  void require_above_chance(const Answers& answers, const ModelOptions& model,
                            const char* section) const;
  void train_phase();
  void begin_qat();
  void follow_budget();
  void train_epoch();
  // Returns the request that came with it.
  int account_for(const std::optional<StepReport>& report, StepMeter& meter);
  void log_steps(StepMeter& meter, double rate);
  void require_sane_loss(bool at_end_of_phase) const;
  void finish_epoch();
  void save_if_due();
  void save(NamedTensors state = {});

  [[nodiscard]] NamedTensors resumable_state() const;
  [[nodiscard]] int64_t quantized_steps() const;
  [[nodiscard]] const Phase& phase() const;
  [[nodiscard]] PhaseRules rules() const;
  [[nodiscard]] Moment moment() const;
  // Returns the number of steps.
  int64_t start_rest_of_epoch();
  [[nodiscard]] double next_learning_rate() const;
  [[nodiscard]] int own_request() const;

  Run run_;
  Batching batching_;
  Progress progress_;
  Stepper stepper_;
  DeployedModel deployed_;
  Distillation distillation_;
  std::unique_ptr<BatchSource> source_;
  SkippedImages skipped_;
  Recorder recorder_;
  PostTraining post_training_;
  BudgetKeeper budget_;
  Forecast forecast_;
  Stopwatch since_checkpoint_;
  int64_t steps_reported_ = 0;
  bool warned_of_data_ = false;
};

}  // namespace qat
