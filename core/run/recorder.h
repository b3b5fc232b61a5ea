#pragma once

#include <optional>

#include "core/run/evaluation/answers.h"
#include "core/run/evaluation/clipping.h"
#include "core/run/run.h"

namespace qat {

// The float phase, or all the phases that quantize.
enum class Stage : uint8_t { kFloat, kQat };

// A model with its answers, which in QAT are those of its simulation.
struct ScoredModel {
  const Model* model = nullptr;
  std::optional<IntegerModel> integers;
  Answers answers;
  std::vector<QuantizerFigures> quantizers;  // On rank 0.
  Pins pins;

  [[nodiscard]] const char* name() const { return integers ? "simulated" : "float"; }
};

// What ends with an epoch.
enum class EpochEnd : uint8_t { kEpoch, kPhase, kStage };

// Scores the model and writes down what a run produces. Every rank makes the same calls, and only
// rank 0 writes. What validates throws Stopped, with nothing recorded, if a signal comes between.
class Recorder {
 public:
  Recorder(const Run& run, Progress& progress);

  template <class Row>
  void log(const Row& row) const {
    if (run_.folder != nullptr) run_.folder->metrics().append(to_json(row));
  }

  [[nodiscard]] ScoredModel score(const Model& model, Stage stage);
  [[nodiscard]] Answers float_answers(const Model& model, const Preprocessing& preprocessing,
                                      const char* activity, const std::set<int64_t>& kept = {});
  [[nodiscard]] bool beats_best(const char* model, const Score& score) const;

  // For the model that a stage starts from, which counts only for the best epoch's folder.
  void record_start(const Moment& moment, const ScoredModel& scored);
  // Writes the model's files, into the best epoch's folder too if it is that. At the end of a
  // stage, the best model takes the place of one that is clearly worse, and is returned.
  const Model* record_epoch(const Moment& moment, const ScoredModel& last, EpochEnd end);

  // For the model files that this process has written last.
  [[nodiscard]] const KnownLogits& known_logits() const { return known_; }

  // Throws RunError, and writes nothing, unless the state is finite and the same on all ranks.
  void save_checkpoint(const NamedTensors& training_state);
  void restore(const NamedTensors& checkpoint, const std::string& source);

 private:
  [[nodiscard]] std::optional<ScoredModel> clearly_better_than(const ScoredModel& last);
  [[nodiscard]] Score score_exported_file(const ScoredModel& scored);
  [[nodiscard]] OutputFiles outputs_of(const ScoredModel& scored, int64_t step) const;
  [[nodiscard]] int64_t kept_step(const char* model) const;
  void keep_as_best(const ScoredModel& scored, int64_t step);
  void note(const Moment& moment, const char* model, const Score& score,
            const std::vector<QuantizerFigures>& quantizers = {});
  [[nodiscard]] double merit(const Score& score) const;
  void require_finite(const NamedTensors& tensors) const;

  Run run_;
  Progress& progress_;
  Validation validation_;
  ClippingProbe clipping_;
  std::set<int64_t> compared_;
  KnownLogits known_;
  std::optional<Model> best_;
  bool has_best_ = false;  // Whether best_ is the best model of the stage so far.
};

}  // namespace qat
