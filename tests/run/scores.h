#pragma once

#include <algorithm>

#include "core/log/score.h"

namespace qat::testing {

// `predict` is given each image's label.
Score answers_of(int64_t images, const auto& label_of, const auto& predict) {
  Score score = {.images = images};
  for (int64_t image = 0; image < images; ++image) {
    const int64_t label = label_of(image);
    score.labels.push_back(static_cast<int32_t>(label));
    score.predictions.push_back(static_cast<int32_t>(predict(label)));
    score.top1_hits += score.predictions.back() == label ? 1 : 0;
  }
  const int32_t highest =
      std::max(std::ranges::max(score.labels), std::ranges::max(score.predictions));
  score.balanced_top1 = balanced_top1(class_scores(score, highest + 1));
  return score;
}

}  // namespace qat::testing
