#include "core/log/diagnosis.h"

#include <fmt/format.h>

#include <cmath>

namespace qat {
namespace {

constexpr const char* kNormRemedy =
    "Batch norm's statistics move in QAT, even at a rate of 0. Begin QAT with a freeze_bn phase, "
    "or leave out phases for the default training. If that is not enough, lower lr.";
constexpr const char* kRateRemedy = "Lower the lr of QAT.";
constexpr const char* kBitsRemedy =
    "To win back what quantizing costs, give more bits to the layers that the report ranks first.";

// Two standard errors of the score, in points. Half a hit and half a miss are added, so that a
// perfect score has some noise too.
double noise_of(const Score& score) {
  const auto images = static_cast<double>(score.images + 1);
  const double share = (static_cast<double>(score.top1_hits) + 0.5) / images;
  return 200 * std::sqrt(share * (1 - share) / images);
}

void describe_best(const RunScores& scores, const std::string& model, Diagnosis& diagnosis) {
  const auto step = scores.best_steps.find(model);
  const auto best = scores.best.find(model);
  if (best == scores.best.end()) return;
  const bool is_float = model == "float";
  const std::string which =
      step == scores.best_steps.end() ? "an earlier step" : fmt::format("step {}", step->second);
  if (const auto last = scores.passed_over.find(model); last != scores.passed_over.end()) {
    const auto fallback = scores.fallback_steps.find(model);
    diagnosis.sentences.push_back(fmt::format(
        "{} did harm: it ended at {:.2f}% top-1. So the {} model is {}.",
        is_float ? "The float phase" : "QAT", last->second.top1(), is_float ? "float" : "int8",
        fallback == scores.fallback_steps.end()
            ? fmt::format("the best one, of {}, as in best/", which)
            : fmt::format("that of step {}", fallback->second)));
    if (is_float) diagnosis.remedy = "Lower the float phase's lr, or shorten it.";
  } else if (best->second.top1() > scores.last.at(model).top1()) {
    diagnosis.sentences.push_back(fmt::format("best/ has the {} model of {}, at {:.2f}% top-1.",
                                              is_float ? "float" : "int8", which,
                                              best->second.top1()));
  }
}

}  // namespace

Diagnosis diagnose(const RunScores& scores, bool norm_moved) {
  Diagnosis diagnosis;
  describe_best(scores, "float", diagnosis);
  describe_best(scores, "simulated", diagnosis);
  if (!scores.last.contains("float") || !scores.last.contains("simulated")) return diagnosis;
  const auto top1_or = [](const auto& by_model, const char* model, double otherwise) {
    return by_model.contains(model) ? by_model.at(model).top1() : otherwise;
  };
  const double start = scores.last.at("float").top1();
  const double noise = noise_of(scores.last.at("float"));
  const double handed = scores.last.at("simulated").top1();
  const double last = top1_or(scores.passed_over, "simulated", handed);
  const double calibrated = top1_or(scores.last, "calibrated", start);
  const double unquantized = scores.codes_were_chosen ? start + last - calibrated
                                                      : top1_or(scores.last, "unquantized", start);
  if (scores.last.contains("unquantized") && scores.codes_were_chosen) {
    diagnosis.sentences.push_back(fmt::format(
        "After the passes, the model scored {:.2f}%: training changed top-1 by {:+.2f} points, and "
        "quantizing by {:+.2f}.",
        calibrated, last - calibrated, calibrated - start));
  } else if (scores.last.contains("unquantized")) {
    diagnosis.sentences.push_back(fmt::format(
        "Unquantized, QAT's last weights score {:.2f}%: training changed top-1 by {:+.2f} points, "
        "and quantizing by {:+.2f}.",
        unquantized, unquantized - start, last - unquantized));
  }
  // At few bits the weights learn to rely on their rounding. QAT has then helped, though they are
  // poor in float.
  const bool training_harmed =
      scores.passed_over.contains("simulated") ||
      (start - last > noise && start - unquantized > unquantized - last && last <= calibrated);
  diagnosis.blames_training = training_harmed && calibrated - last >= start - calibrated;
  if (training_harmed) diagnosis.remedy = norm_moved ? kNormRemedy : kRateRemedy;
  if (!diagnosis.blames_training && start - handed > noise) diagnosis.remedy = kBitsRemedy;
  return diagnosis;
}

}  // namespace qat
