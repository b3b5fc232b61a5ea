#pragma once

#include "core/base/stopwatch.h"
#include "core/run/deployed_model.h"
#include "core/run/distillation.h"
#include "core/run/forecast.h"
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
  void train();
  [[nodiscard]] const Progress& progress() const { return progress_; }
  [[nodiscard]] const KnownLogits& known_logits() const { return recorder_.known_logits(); }

 private:
  void score_start();
  void require_above_chance(const Answers& answers, const ModelOptions& model,
                            const char* section) const;
  void train_phase();
  void begin_qat(const PhaseRules& rules);
  void run_post_training_passes(bool batch_statistics);
  // With the same batches each time, in an order of their own.
  [[nodiscard]] PassContext pass_context(const Model& model, int64_t batches) const;
  void train_epoch();
  // Returns the request that came with it.
  int account_for(const std::optional<StepReport>& report, StepMeter& meter);
  void log_steps(StepMeter& meter, double rate);
  void require_sane_loss(bool at_end_of_phase) const;
  void finish_epoch();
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
  Forecast forecast_;
  Stopwatch since_checkpoint_;
  int64_t steps_reported_ = 0;
  bool warned_of_data_ = false;
};

}  // namespace qat
