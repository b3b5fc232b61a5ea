#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "core/io/safetensors.h"
#include "core/log/diagnosis.h"
#include "core/quant/width_choice.h"
#include "core/run/loss_watch.h"
#include "core/run/storage/plan.h"
#include "core/state/model.h"
#include "data/index/hold_out.h"

namespace qat {

inline constexpr const char* kBestPrefix = "best.";

// Where a run stands. A resume on another number of ranks goes on from the same image.
struct Progress {
  int64_t phase = 0;  // The number of phases, once the run is complete.
  int64_t epochs_in_phase = 0;
  int64_t steps_in_phase = 0;
  int64_t epochs = 0;
  int64_t steps = 0;
  int64_t quantized_steps = 0;
  int64_t images_in_epoch = 0;  // Used by all ranks together.
  int64_t images_per_step = 0;
  int64_t stale_epochs = 0;  // In this phase, since the last that had the best score.
  bool calibrated = false;
  int64_t blocks_done = 0;  // As in PassMemory, until it is calibrated.
  Pins pins;
  WidthChoice widths;
  int64_t metrics_bytes = 0;  // A resume drops the rows after these, since it repeats their steps.
  LossWatch loss;
  // As in RunScores.
  std::map<std::string, Score> last_scores;
  std::map<std::string, Score> best_scores;
  std::map<std::string, int64_t> best_steps;
  std::map<std::string, Score> passed_over;
  std::map<std::string, int64_t> fallback_steps;
  std::map<std::string, std::vector<double>>
      losses;  // After each epoch, of "float" and "simulated".

  [[nodiscard]] RunScores scores() const {
    return {last_scores, best_scores, best_steps, passed_over, fallback_steps, pins.weights};
  }
};

struct Checkpoint {
  Plan plan;
  // Digests of what the recipe's paths led to, by what they are.
  std::map<std::string, std::string> inputs;
  Progress progress;
  NamedTensors tensors;  // The model's state and the optimizer's.
  std::string run_id;    // The same in all of a run's checkpoints.
};

TensorFile to_tensor_file(const Checkpoint& checkpoint);

// Throws InputError, which names `source`, if the file is anything but a whole checkpoint.
Checkpoint to_checkpoint(const TensorFile& file, const std::string& source);
Checkpoint read_checkpoint(const std::filesystem::path& path);

// The images that a run holds out, as a checkpoint keeps them. Empty if it has a validation split.
NamedTensors as_tensors(const HeldOut& held_out);
HeldOut held_out_of(const Checkpoint& checkpoint);

// The tensors with which a checkpoint deploys `model` in place of the trained one.
NamedTensors as_deployed(const Model& model);
// That model if the checkpoint has one, and else the trained one. Throws as to_checkpoint() does.
Model deployed_model(const Checkpoint& checkpoint, const std::string& source,
                     at::Device device = at::kCPU);

}  // namespace qat
