#include "core/run/post_training.h"

#include <utility>

#include "core/io/model_files.h"

namespace qat {
namespace {

constexpr int64_t kCalibrationEpoch = -1;
constexpr const char* kFloatsPrefix = "passes.floats.";
constexpr const char* kFittedPrefix = "passes.fitted.";

}  // namespace

PostTraining::PostTraining(const Run& run, Progress& progress, const StepOptions& options,
                           BatchSource& source, std::function<void()> save_if_due)
    : run_(run),
      progress_(progress),
      options_(options),
      source_(source),
      save_if_due_(std::move(save_if_due)) {}

PassContext PostTraining::context_for(const Model& model, int64_t batches) {
  return {.model = model,
          .kernels = *run_.machine.kernels,
          .group = run_.group,
          .options = options_,
          .source = source_,
          .sweep = {.epoch = kCalibrationEpoch, .max_batches = batches},
          .say = [this](const std::string& line) { run_.console.say(line); },
          .show_progress = std::bind_front(&PostTraining::show_progress, this),
          .show_batches =
              [this](const char* work, int64_t done, int64_t total, double seconds) {
                run_.console.show_batches({.label = work,
                                           .done = done,
                                           .total = total,
                                           .seconds_left = seconds_left(seconds, done, total)});
              },
          .memory = &memory_,
          .remembered =
              [this] {
                progress_.blocks_done = memory_.blocks_done;
                save_if_due_();
              }};
}

PassContext PostTraining::context_for(const Model& model) {
  const int64_t images = run_.batching.images_per_step;
  return context_for(model, (run_.recipe.quantization.calibration_images + images - 1) / images);
}

void PostTraining::show_progress(const char* work, double share, const std::string& line) {
  constexpr int64_t kWhole = 100;
  if (share == 0) since_start_.lap();
  const double left = share > 0 ? since_start_.seconds() * std::max(1 - share, 0.0) / share : 0;
  if (!line.empty())
    run_.console.say_progress(fmt::format("{}; {} left", line, format_duration(left)));
  run_.console.show_progress(
      {.label = work, .done = std::llround(share * kWhole), .total = kWhole, .seconds_left = left});
}

NamedTensors PostTraining::state() const {
  if (!memory_.floats || !memory_.fitted) return {};
  NamedTensors state = with_prefix(kFloatsPrefix, memory_.floats->float_state());
  state.merge(with_prefix(kFittedPrefix, memory_.fitted->state()));
  state[std::string(kFittedPrefix) + "spans"] = memory_.fitted->histogram_spans();
  return state;
}

void PostTraining::restore(const NamedTensors& checkpoint, const std::string& source) {
  if (progress_.blocks_done == 0) return;
  const Model& model = run_.model;
  memory_ = {progress_.blocks_done, model.copy_on(model.device()), model.copy_on(at::kCPU)};
  restore_tensors(state(), checkpoint, source);
}

void PostTraining::forget() {
  memory_ = {};
  progress_.blocks_done = 0;
}

}  // namespace qat
