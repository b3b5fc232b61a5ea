#include "core/run/evaluation/answers.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/base/digest.h"

namespace qat {
namespace {

constexpr int64_t kFewestToJudge = 16;
// In standard errors. The second is wider, since the best model was picked on these same images.
constexpr double kSureOfChance = 1.645;
constexpr double kSureOfHarm = 2;

}  // namespace

std::set<int64_t> compared_images(int64_t images, int64_t probed) {
  // Comparing two models is that much cheaper than probing every layer.
  constexpr int64_t kComparedPerProbed = 16;
  const std::vector<int64_t> indices = spread_indices(images, kComparedPerProbed * probed);
  return {indices.begin(), indices.end()};
}

Answers collect_answers(Validation& validation, const Classifier& classifier, const char* activity,
                        const std::set<int64_t>& kept) {
  Answers answers;
  const auto keep = [&](const at::Tensor& logits, const at::Tensor& /*labels*/,
                        std::span<const PlannedImage> images) {
    // Adding zero makes the two zeros one.
    const at::Tensor rows = logits.add(0.0).contiguous();
    const int64_t classes = rows.size(1);
    for (int64_t image = 0; image < rows.size(0); ++image) {
      const float* row = rows.const_data_ptr<float>() + image * classes;
      answers.digests.push_back(Digest().add(row, classes * sizeof(float)).hex());
      if (images.empty() || !kept.contains(images[image].index)) continue;
      answers.kept[images[image].index] = rows.narrow(0, image, 1).clone();
    }
  };
  answers.score = validation.run(classifier, activity, keep);
  return answers;
}

bool is_near_chance(const Score& score, int64_t classes) {
  const auto images = static_cast<double>(score.images);
  double chance = 0;
  double present = 0;
  double recalls = 0;
  for (const ClassScore& own : weakest_first(class_scores(score, classes))) {
    chance += static_cast<double>(own.images * own.predicted) / (images * images);
    recalls += own.top1() / 100;
    ++present;
  }
  // Where one class has nearly all the images, shuffling costs even a good model little.
  if (present == 1) chance = 1 / static_cast<double>(classes);
  if (recalls > (present + 1) / 2) return false;
  const double share = score.top1() / 100;
  return score.images >= kFewestToJudge && share < near_chance(chance) &&
         ShareInterval(share, images, kSureOfChance).high < (1 + chance) / 2;
}

bool is_clearly_worse(const Score& first, const Score& second) {
  const Disagreement counts(first, second);
  return counts.only_second - counts.only_first >
         kSureOfHarm * std::sqrt(counts.only_first + counts.only_second);
}

double logit_distance(const Answers& first, const Answers& second, Group& group) {
  std::vector<double> squares;  // Of the distance and of the spread, for each image in turn.
  for (const auto& [index, logits] : second.kept) {
    if (!first.kept.contains(index)) continue;
    squares.push_back(first.kept.at(index).sub(logits).square().sum().item<double>());
    squares.push_back(logits.sub(logits.mean()).square().sum().item<double>());
  }
  std::array<double, 2> sums = {};
  for (size_t at = 0; const double square : all_gather_values<double>(group, squares))
    sums.at(at++ % 2) += square;
  return sums[1] > 0 ? std::sqrt(sums[0] / sums[1]) : 0;
}

int64_t count_differing(const Answers& first, const Answers& second, bool counts, Group& group) {
  // An image that went bad between the two validations leaves them out of step.
  const bool in_step = first.digests.size() == second.digests.size();
  int64_t differing = 0;
  for (size_t i = 0; counts && in_step && i < first.digests.size(); ++i) {
    differing += first.digests[i] != second.digests[i] ? 1 : 0;
  }
  const std::vector<int64_t> all = all_gather_values<int64_t>(group, {&differing, 1});
  return std::reduce(all.begin(), all.end());
}

}  // namespace qat
