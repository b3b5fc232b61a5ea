#include "core/run/summary.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/backends/backend.h"
#include "core/quant/layer_table.h"
#include "core/run/schedule.h"
#include "core/run/storage/model_outputs.h"

namespace qat {

Diagnosis diagnose_run(const Recipe& recipe, const Progress& progress) {
  bool norm_moved = false;
  for (size_t index = 0; index < recipe.phases.size(); ++index) {
    const Mode mode = rules_of(recipe.phases, index, recipe.training.freeze_bn).mode;
    norm_moved = norm_moved || (mode.quantize && mode.batch_statistics);
  }
  return diagnose(progress.scores(), norm_moved);
}

Score handed_score(const Progress& progress) {
  for (const char* model : {"int8", "simulated", "float"}) {
    if (progress.last_scores.contains(model)) return progress.last_scores.at(model);
  }
  return {};
}

RunVerdict judge_run(const Recipe& recipe, const Progress& progress, const ClassNames& classes) {
  const bool trains_float = recipe.phases.front().kind == PhaseKind::kFloat;
  const Phase& phase = trains_float ? recipe.phases.front() : recipe.phases.back();
  Outcome outcome = {
      .handed = handed_score(progress),
      .class_names = classes,
      .steps = trains_float ? progress.steps - progress.quantized_steps : progress.steps,
      .label_smoothing = recipe.training.label_smoothing,
      .weighs_classes = recipe.training.class_weights.in_use(),
      .remedy = diagnose_run(recipe, progress).remedy};
  if (progress.calibrated && progress.last_scores.contains("float"))
    outcome.float_model = progress.last_scores.at("float");
  if (const auto losses = progress.losses.find(trains_float ? "float" : "simulated");
      losses != progress.losses.end()) {
    outcome.losses = losses->second;
  }
  if (phase.kind != PhaseKind::kPtq) {
    outcome.longer =
        fmt::format("phases.{}.{}={}", name_of(phase.kind), phase.steps > 0 ? "steps" : "epochs",
                    2 * (phase.steps + phase.epochs));
    outcome.learns_labels = trains_float || recipe.distillation.share < 1;
  }
  return judge(outcome);
}

std::vector<std::string> summary_of(const Recipe& recipe, const Progress& progress,
                                    const ModelCard& card, const std::filesystem::path& folder) {
  const ClassNames& classes = card.class_names;
  const std::array files = {std::pair("float", kFloatFile), std::pair("simulated", kInt8File),
                            std::pair("int8", backend_of(recipe.quantization.target).model_file())};
  std::vector<SummaryRow> rows;
  for (const auto& [model, file] : files) {
    const auto score = progress.last_scores.find(model);
    if (score == progress.last_scores.end()) continue;
    const std::filesystem::path path = folder / file;
    std::error_code missing;
    const uintmax_t bytes = std::filesystem::file_size(path, missing);
    rows.push_back(
        {model, score->second, missing ? "(removed)" : path.string(), missing ? 0 : bytes});
  }
  const RunVerdict verdict = judge_run(recipe, progress, classes);
  std::vector<std::string> judged = {"Verdict: " + verdict.headline};
  judged.insert(judged.end(), verdict.reasons.begin(), verdict.reasons.end());
  judged.push_back("Next: " + verdict.next);
  std::vector<std::string> widths;
  if (progress.calibrated) widths.push_back(describe_widths(card.graph, card.placement));
  constexpr size_t kClassesShown = 20;
  std::vector<std::string> lines;
  for (const auto& paragraph :
       {class_table(handed_score(progress), classes, kClassesShown),
        diagnose_run(recipe, progress).sentences, widths, summary_table(rows), judged}) {
    if (!paragraph.empty()) lines.emplace_back();
    lines.insert(lines.end(), paragraph.begin(), paragraph.end());
  }
  return lines;
}

std::string account_of(const std::map<std::string_view, double>& seconds_by_activity) {
  constexpr double kLeastShare = 0.02;
  std::vector<std::pair<double, std::string_view>> activities;
  double total = 0;
  for (const auto& [activity, seconds] : seconds_by_activity) {
    activities.emplace_back(seconds, activity);
    total += seconds;
  }
  std::ranges::sort(activities, std::greater());
  std::vector<std::string> parts;
  double rest = 0;
  for (const auto& [seconds, activity] : activities) {
    if (seconds >= kLeastShare * total) {
      parts.push_back(fmt::format("{:.0f}% {}", 100 * seconds / total, activity));
    } else {
      rest += seconds;
    }
  }
  if (rest >= total / 200) parts.push_back(fmt::format("{:.0f}% the rest", 100 * rest / total));
  return fmt::format("time: {:.0f} s, of which {}", total, fmt::join(parts, ", "));
}

}  // namespace qat
