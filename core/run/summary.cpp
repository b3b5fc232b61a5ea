#include "core/run/summary.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/backends/backend.h"
#include "core/run/schedule.h"
#include "core/run/storage/model_outputs.h"

namespace qat {

Diagnosis diagnose_run(const Recipe& recipe, const Progress& progress) {
  bool norm_moved = false;
  for (size_t index = 0; index < recipe.phases.size(); ++index) {
    const Mode mode = rules_of(recipe.phases, index).mode;
    norm_moved = norm_moved || (mode.quantize && mode.batch_statistics);
  }
  return diagnose(progress.scores(), norm_moved);
}

std::vector<std::string> summary_of(const Recipe& recipe, const Progress& progress,
                                    const std::filesystem::path& folder) {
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
  std::vector<std::string> lines = diagnose_run(recipe, progress).sentences;
  if (!lines.empty()) lines.insert(lines.begin(), "");
  lines.emplace_back();
  for (std::string& line : summary_table(rows)) lines.push_back(std::move(line));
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
