#pragma once

#include "core/base/stopwatch.h"
#include "core/ptq/passes.h"
#include "core/run/run.h"

namespace qat {

// A run's side of the post-training passes: their images, what they show, and their checkpoints.
class PostTraining {
 public:
  // `save_if_due` is a collective.
  PostTraining(const Run& run, Progress& progress, const StepOptions& options, BatchSource& source,
               std::function<void()> save_if_due);

  // With the same batches each time, in an order of their own.
  [[nodiscard]] PassContext context_for(const Model& model, int64_t batches);
  // For the images of quantization.calibration_images.
  [[nodiscard]] PassContext context_for(const Model& model);

  // What a checkpoint needs to go on within the passes. It is empty before and after them.
  [[nodiscard]] NamedTensors state() const;
  void restore(const NamedTensors& checkpoint, const std::string& source);
  void forget();

 private:
  void show_progress(const char* work, double share, const std::string& line);

  Run run_;
  Progress& progress_;
  const StepOptions& options_;
  BatchSource& source_;
  std::function<void()> save_if_due_;
  PassMemory memory_;
  Stopwatch since_start_;
};

}  // namespace qat
