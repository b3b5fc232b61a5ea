#pragma once

#include <optional>

#include "core/train/checkpoint.h"
#include "core/train/inputs.h"
#include "core/train/machine.h"
#include "core/train/run_folder.h"
#include "core/train/validation.h"

namespace qat {

// What a run is made of. It all outlives the trainer.
struct Run {
  const Recipe& recipe;
  const Inputs& inputs;
  const Machine& machine;
  const Model& model;
  Group& group;
  Console& console;
  const RunFolder* folder;  // Null on every rank but the first.
};

// Scores the model and writes down what a run produces. Every rank makes the same calls, and only
// rank 0 writes.
class Recorder {
 public:
  Recorder(const Run& run, Progress& progress);

  template <class Row>
  void log(const Row& row) const {
    if (run_.folder != nullptr) run_.folder->metrics().append(to_json(row));
  }

  // These write the model's files, into the best epoch's folder too if it is that. They throw
  // Stopped, with nothing recorded, if a signal comes in between.
  void record_float(const Moment& moment, const Model& model);
  void record_int8(const Moment& moment, const Model& model, bool runs_exported_file);

  // Throws RunError, and writes nothing, unless the state is finite and the same on all ranks.
  void save_checkpoint(const NamedTensors& training_state);

  void print_summary() const;

 private:
  Score score_exported_file();
  void note(const Moment& moment, const char* model, const Score& score);
  [[nodiscard]] bool beats_best(const char* model, const Score& score) const;
  void require_finite(const NamedTensors& tensors) const;

  Run run_;
  Progress& progress_;
  Validation validation_;
};

}  // namespace qat
