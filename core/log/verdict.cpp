#include "core/log/verdict.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "core/base/text.h"

namespace qat {
namespace {

// In standard errors: an interval of 95%, and what guessing reaches once in two hundred times.
constexpr double kInterval = 1.96;
constexpr double kSureOfSkill = 2.576;
// No model learns new classes in fewer.
constexpr int64_t kFewestSteps = 30;
constexpr double kWeakClassGap = 15;
constexpr int64_t kRareClassRatio = 2;

enum class Skill : uint8_t { kNone, kUnproven, kProven };
enum class Trend : uint8_t { kUnknown, kImproving, kLevel, kOverfitting };

bool is_barely_trained(const Outcome& outcome) {
  return outcome.learns_labels && outcome.steps < kFewestSteps;
}

// By balanced top-1, since with one common class even a perfect model barely beats naming that.
// It is compared with what the same answers would score in a shuffled order.
Skill skill_of(const Outcome& outcome, const std::vector<ClassScore>& present) {
  const Score& score = outcome.handed;
  const double guess = 1 / static_cast<double>(outcome.class_names.size());
  if (present.size() < 2)
    return score.top1() < 100 * near_chance(guess) ? Skill::kNone : Skill::kUnproven;
  const auto count = static_cast<double>(present.size());
  double chance = 0;
  double chance_variance = 0;
  double own_variance = 0;
  for (const ClassScore& own : present) {
    const auto images = static_cast<double>(own.images);
    const double share = static_cast<double>(own.predicted) / static_cast<double>(score.images);
    const double recall = (static_cast<double>(own.hits) + 0.5) / (images + 1);
    chance += share / count;
    chance_variance += share * (1 - share) / images / (count * count);
    own_variance += recall * (1 - recall) / images / (count * count);
  }
  const double balanced = score.balanced_top1 / 100;
  if (balanced >= near_chance(std::max(chance, guess))) {
    return balanced - chance > kSureOfSkill * std::sqrt(chance_variance) ? Skill::kProven
                                                                         : Skill::kUnproven;
  }
  // One miss of a rare class's only image is no proof.
  const bool may_be_good = balanced + kInterval * std::sqrt(own_variance) > (1 + chance) / 2;
  return may_be_good && !is_barely_trained(outcome) ? Skill::kUnproven : Skill::kNone;
}

Trend trend_of(const Outcome& outcome) {
  const std::vector<double>& losses = outcome.losses;
  // Smoothed labels teach even a perfect model this much doubt.
  const double doubt = -std::log1p(outcome.label_smoothing *
                                   (1 / static_cast<double>(outcome.class_names.size()) - 1));
  constexpr double kRise = 1.1;
  constexpr double kFall = 0.95;
  constexpr double kLeastChange = 0.02;
  if (losses.size() < 3) return Trend::kUnknown;
  const double last = losses.back();
  if (last > kRise * std::ranges::min(losses) + doubt + kLeastChange) return Trend::kOverfitting;
  const double earlier = std::ranges::min(std::span(losses).first((2 * losses.size() + 1) / 3));
  return last < std::min(kFall * earlier, earlier - kLeastChange) ? Trend::kImproving
                                                                  : Trend::kLevel;
}

std::string describe(Trend trend, const std::vector<double>& losses) {
  switch (trend) {
    case Trend::kUnknown:
      return "The run was too short to show whether it was still improving, or overfitting.";
    case Trend::kImproving:
      return fmt::format("It was still improving: its validation loss fell to {:.3f} at the end.",
                         losses.back());
    case Trend::kLevel:
      return fmt::format("It had levelled off, at a validation loss of {:.3f}.", losses.back());
    case Trend::kOverfitting:
      break;
  }
  return fmt::format("It was overfitting: its validation loss rose from {:.3f} to {:.3f}.",
                     std::ranges::min(losses), losses.back());
}

// Agresti and Min's interval for the difference of two scores on the same images.
std::string describe_cost(const Score& floats, const Score& integers) {
  const Disagreement counts(floats, integers);
  const auto images = static_cast<double>(integers.images + 2);
  const double lost = counts.only_first - counts.only_second;
  const double error =
      std::sqrt(counts.only_first + counts.only_second + 1 - lost * lost / images) / images;
  const double cost = floats.top1() - integers.top1();
  return fmt::format(
      "Quantizing {} {:.1f} points of the float model's {:.1f}%, give or take {:.1f}.",
      cost < 0 ? "gained" : "cost", std::abs(cost), floats.top1(), 100 * kInterval * error);
}

class Judge {
 public:
  explicit Judge(const Outcome& outcome)
      : outcome_(outcome),
        score_(outcome.handed),
        classes_(weakest_first(class_scores(score_, std::ssize(outcome.class_names)))),
        commonest_(std::ranges::max(classes_, {}, &ClassScore::images)),
        skill_(skill_of(outcome, classes_)),
        trend_(trend_of(outcome)) {}

  [[nodiscard]] std::string headline() const {
    const double baseline = Score{score_.images, commonest_.images}.top1();
    const std::string naming = fmt::format("always naming the commonest class, '{}' ({:.1f}%)",
                                           name_of(commonest_), baseline);
    if (skill_ == Skill::kNone)
      return "this model is useless. It does little or no better than " + naming + ".";
    if (skill_ == Skill::kUnproven) {
      return "this model may be useless. These images are too few to show that it beats " + naming +
             ".";
    }
    if (score_.top1() > baseline) return "this model beats " + naming + ".";
    return "this model tells the classes apart, though in plain top-1 it does not beat " + naming +
           ".";
  }

  [[nodiscard]] std::vector<std::string> reasons() const {
    const ShareInterval interval(score_.top1() / 100, static_cast<double>(score_.images),
                                 kInterval);
    std::vector<std::string> lines = {
        fmt::format("It is right on {:.1f}% of {} images, so on {:.1f} to {:.1f}% of others like "
                    "them. Balanced over the classes, that is {:.1f}%.",
                    score_.top1(), score_.images, 100 * interval.low, 100 * interval.high,
                    score_.balanced_top1)};
    if (outcome_.float_model.images > 0)
      lines.push_back(describe_cost(outcome_.float_model, score_));
    if (!outcome_.longer.empty()) lines.push_back(describe(trend_, outcome_.losses));
    std::vector<std::string> small;
    for (const ClassScore& own : class_scores(score_, std::ssize(outcome_.class_names))) {
      if (own.images < kFewestToJudgeAClass) small.push_back(name_of(own));
    }
    if (small.empty()) return lines;
    lines.push_back(fmt::format(
        "Too small to judge, with under {} validation images: {} of the {} classes ({}).",
        kFewestToJudgeAClass, small.size(), outcome_.class_names.size(), first_few(small)));
    return lines;
  }

  [[nodiscard]] std::string next() const {
    const bool learns = outcome_.learns_labels;
    std::string longer =
        fmt::format("Train for longer. Adding --set {} continues this run.", outcome_.longer);
    const bool is_undertrained =
        is_barely_trained(outcome_) || (learns && trend_ == Trend::kImproving);
    if (skill_ == Skill::kNone && outcome_.float_model.top1() < 2 * score_.top1() + kWeakClassGap) {
      if (is_undertrained) return longer;
      return "Check that the labels belong to the images, and that the classes can be told apart "
             "at data.image_size.";
    }
    if (!outcome_.remedy.empty()) return outcome_.remedy;
    if (skill_ != Skill::kProven) return "Add validation images of every class.";
    const ClassScore& weakest = classes_.front();
    if (learns && !outcome_.weighs_classes && score_.top1() - weakest.top1() > kWeakClassGap &&
        commonest_.images >= kRareClassRatio * weakest.images &&
        weakest.images >= kFewestToJudgeAClass / 2) {
      return fmt::format(
          "Set training.class_weights: balanced, since the rare class '{}' is neglected.",
          name_of(weakest));
    }
    if (learns && trend_ == Trend::kImproving) return longer;
    if (learns && trend_ == Trend::kOverfitting)
      return "Add training images, or else set training.patience: 2.";
    if (learns && weakest.hits < weakest.images) {
      return fmt::format("Add images of '{}', the weakest class at {:.0f}%.", name_of(weakest),
                         weakest.top1());
    }
    return "Check it with qat-train predict on images from where it will be used.";
  }

 private:
  [[nodiscard]] const std::string& name_of(const ClassScore& own) const {
    return outcome_.class_names[own.label];
  }

  const Outcome& outcome_;
  const Score& score_;
  std::vector<ClassScore> classes_;
  ClassScore commonest_;
  Skill skill_;
  Trend trend_;
};

}  // namespace

RunVerdict judge(const Outcome& outcome) {
  if (outcome.handed.labels.empty()) {
    return {"none, since the version that trained this model kept too little of its scores.",
            {},
            outcome.remedy.empty() ? "Score it with qat-train eval." : outcome.remedy};
  }
  const Judge judged(outcome);
  return {judged.headline(), judged.reasons(), judged.next()};
}

}  // namespace qat
