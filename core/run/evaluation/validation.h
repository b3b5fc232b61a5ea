#pragma once

#include <functional>
#include <optional>

#include "core/dist/group.h"
#include "core/log/console.h"
#include "core/log/metrics.h"
#include "core/run/evaluation/classifiers.h"
#include "core/run/evaluation/skipped_images.h"
#include "data/loader/loader.h"

namespace qat {

// Of two equal logits the earlier class ranks higher, as in argmax. NaN is a miss.
Score score_batch(const at::Tensor& logits, const at::Tensor& labels);

// Scores classifiers on a set of images, each of which counts exactly once at any number of ranks.
class Validation {
 public:
  using BatchSeen = std::function<void(const at::Tensor& logits, const at::Tensor& labels)>;

  Validation(const ImageFolder& images, const Preprocessing& preprocessing, int64_t batch_size,
             int workers, Group& group, Console& console, BadImages bad_images = BadImages::kStop);

  // A collective, with the same result on every rank. Throws Stopped on all of them if one got a
  // stop signal.
  Score run(const Classifier& classifier, std::string_view label, const BatchSeen& seen = {});

 private:
  BatchPlan plan_;
  int64_t images_;
  int64_t image_size_;
  Loader loader_;
  SkippedImages skipped_;
  Group& group_;
  Console& console_;
};

}  // namespace qat
