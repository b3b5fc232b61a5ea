#include "core/run/evaluation/answers.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/base/digest.h"

namespace qat {
namespace {

constexpr int64_t kFewestToJudge = 16;
// In standard errors. The second is wider, since the best model was picked on these same images.
constexpr double kSureOfChance = 1.645;
constexpr double kSureOfHarm = 2;

std::vector<int64_t> sum_over_ranks(std::vector<int64_t> counts, Group& group) {
  std::vector<int64_t> sums(counts.size());
  const size_t size = counts.size() * sizeof(int64_t);
  for (const std::string& bytes :
       group.all_gather({reinterpret_cast<const char*>(counts.data()), size})) {
    std::memcpy(counts.data(), bytes.data(), size);
    std::ranges::transform(sums, counts, sums.begin(), std::plus());
  }
  return sums;
}

// Of Wilson's interval.
double upper_bound(double share, double images) {
  const double spread = kSureOfChance * kSureOfChance / images;
  return (share + spread / 2 + std::sqrt(spread * (share * (1 - share) + spread / 4))) /
         (1 + spread);
}

// None if an image went bad between the two validations, which leaves them out of step.
size_t pair_count(const Answers& first, const Answers& second) {
  return first.own.size() == second.own.size() ? first.own.size() : 0;
}

}  // namespace

std::set<int64_t> compared_images(int64_t images, int64_t probed) {
  // Comparing two models is that much cheaper than probing every layer.
  constexpr int64_t kComparedPerProbed = 16;
  const int64_t count = std::min(images, kComparedPerProbed * probed);
  std::set<int64_t> indices;
  for (int64_t i = 0; i < count; ++i) indices.insert(i * images / count);
  return indices;
}

Answers collect_answers(Validation& validation, const Classifier& classifier, const char* activity,
                        const std::set<int64_t>& kept) {
  Answers answers;
  const auto keep = [&](const at::Tensor& logits, const at::Tensor& labels,
                        std::span<const PlannedImage> images) {
    // Adding zero makes the two zeros one.
    const at::Tensor rows = logits.add(0.0).contiguous();
    const int64_t classes = rows.size(1);
    for (int64_t image = 0; image < rows.size(0); ++image) {
      const float* row = rows.const_data_ptr<float>() + image * classes;
      answers.own.push_back({labels.const_data_ptr<int64_t>()[image],
                             std::max_element(row, row + classes) - row,
                             Digest().add(row, classes * sizeof(float)).hex()});
      if (images.empty() || !kept.contains(images[image].index)) continue;
      answers.kept[images[image].index] = rows.narrow(0, image, 1).clone();
    }
  };
  answers.score = validation.run(classifier, activity, keep);
  return answers;
}

bool is_near_chance(const Answers& answers, int64_t classes, Group& group) {
  std::vector<int64_t> counts(3 * classes);
  for (const Answer& answer : answers.own) {
    ++counts.at(answer.label);
    ++counts.at(classes + answer.predicted);
    if (answer.predicted == answer.label) ++counts.at(2 * classes + answer.label);
  }
  counts = sum_over_ranks(std::move(counts), group);
  const auto images = static_cast<double>(answers.score.images);
  double chance = 0;
  double present = 0;
  double recalls = 0;
  for (int64_t label = 0; label < classes; ++label) {
    if (counts[label] == 0) continue;
    const auto labelled = static_cast<double>(counts[label]);
    chance += labelled * static_cast<double>(counts[classes + label]) / (images * images);
    recalls += static_cast<double>(counts[2 * classes + label]) / labelled;
    ++present;
  }
  // Where one class has nearly all the images, shuffling costs even a good model little.
  if (present == 1) chance = 1 / static_cast<double>(classes);
  if (recalls > (present + 1) / 2) return false;
  // Classes in the wrong order leave a few in their places, so near is more than chance itself.
  const double near = std::min(chance + (1 - chance) / 4, 3 * chance + 0.03);
  const double share = answers.score.top1() / 100;
  return answers.score.images >= kFewestToJudge && share < near &&
         upper_bound(share, images) < (1 + chance) / 2;
}

// McNemar's test: only the images that one of the two gets right carry information.
bool is_clearly_worse(const Answers& first, const Answers& second, Group& group) {
  std::vector<int64_t> only_right_in(2);
  for (size_t i = 0; i < pair_count(first, second); ++i) {
    const bool right = first.own[i].predicted == first.own[i].label;
    if (right != (second.own[i].predicted == second.own[i].label)) ++only_right_in[right ? 0 : 1];
  }
  only_right_in = sum_over_ranks(std::move(only_right_in), group);
  return static_cast<double>(only_right_in[1] - only_right_in[0]) >
         kSureOfHarm * std::sqrt(only_right_in[0] + only_right_in[1]);
}

int64_t count_differing(const Answers& first, const Answers& second, bool counts, Group& group) {
  int64_t differing = 0;
  for (size_t i = 0; counts && i < pair_count(first, second); ++i) {
    differing += first.own[i].logits_digest != second.own[i].logits_digest ? 1 : 0;
  }
  return sum_over_ranks({differing}, group)[0];
}

}  // namespace qat
