#pragma once

#include <functional>
#include <optional>

#include "core/dist/group.h"
#include "core/log/console.h"
#include "core/log/metrics.h"
#include "core/run/evaluation/classifiers.h"
#include "core/run/evaluation/skipped_images.h"
#include "core/step/batch_source.h"
#include "data/loader/loader.h"

namespace qat {

inline constexpr int64_t kMostKeptValidationBytes = 128'000'000;

// Of two equal logits the earlier class ranks higher, as in argmax. NaN is a miss.
Score score_batch(const at::Tensor& logits, const at::Tensor& labels);

// Scores classifiers on a set of images, each of which counts exactly once at any number of ranks.
class Validation {
 public:
  // `images` is empty if any of the batch was skipped.
  using BatchSeen = std::function<void(const at::Tensor& logits, const at::Tensor& labels,
                                       std::span<const PlannedImage> images)>;

  Validation(const ImageFolder& images, const Preprocessing& preprocessing, int64_t batch_size,
             int workers, Group& group, Console& console, BadImages bad_images = BadImages::kStop);

  // For when there will be no second run().
  void keep_no_batches() { keeps_batches_ = false; }

  // A collective, with the same result on every rank. Throws Stopped on all of them if one got a
  // stop signal. `activity` is as for report_activity().
  Score run(const Classifier& classifier, const char* activity, const BatchSeen& seen = {});

 private:
  [[nodiscard]] std::optional<StepInput> batch_at(size_t index);

  BatchPlan plan_;
  int64_t images_;
  Loader loader_;
  bool keeps_batches_;
  std::vector<StepInput> batches_;  // A small share is decoded once.
  SkippedImages skipped_;
  Group& group_;
  Console& console_;
};

}  // namespace qat
