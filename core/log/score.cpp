#include "core/log/score.h"

#include <algorithm>
#include <cmath>

namespace qat {

std::vector<ClassScore> class_scores(const Score& score, int64_t classes) {
  std::vector<ClassScore> scores(classes);
  for (int64_t label = 0; label < classes; ++label) scores[label].label = label;
  for (size_t image = 0; image < score.labels.size(); ++image) {
    const int32_t predicted = score.predictions.at(image);
    ClassScore& own = scores.at(score.labels[image]);
    ++own.images;
    if (predicted == own.label) ++own.hits;
    if (predicted != kNoClass) ++scores.at(predicted).predicted;
  }
  return scores;
}

std::vector<ClassScore> weakest_first(std::vector<ClassScore> scores) {
  std::erase_if(scores, [](const ClassScore& score) { return score.images == 0; });
  std::ranges::stable_sort(scores, {}, &ClassScore::top1);
  return scores;
}

double balanced_top1(const std::vector<ClassScore>& scores) {
  double sum = 0;
  double present = 0;
  for (const ClassScore& score : scores) {
    sum += score.top1();
    present += score.images > 0 ? 1 : 0;
  }
  return sum / std::max(present, 1.0);
}

Disagreement::Disagreement(const Score& first, const Score& second) {
  if (first.labels.empty() || first.labels != second.labels) {
    only_first = first.top1() / 100 * static_cast<double>(second.images - second.top1_hits);
    only_second = (1 - first.top1() / 100) * static_cast<double>(second.top1_hits);
    return;
  }
  for (size_t image = 0; image < first.labels.size(); ++image) {
    const bool right = first.predictions[image] == first.labels[image];
    if (right == (second.predictions[image] == first.labels[image])) continue;
    ++(right ? only_first : only_second);
  }
}

ShareInterval::ShareInterval(double share, double images, double errors) {
  const double spread = errors * errors / images;
  const double half = std::sqrt(spread * (share * (1 - share) + spread / 4));
  low = std::max(share + spread / 2 - half, 0.0) / (1 + spread);
  high = (share + spread / 2 + half) / (1 + spread);
}

// Classes in the wrong order leave a few in their places, so near is more than chance itself.
double near_chance(double chance) { return std::min(chance + (1 - chance) / 4, 3 * chance + 0.03); }

}  // namespace qat
