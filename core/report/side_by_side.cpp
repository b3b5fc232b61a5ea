#include "core/report/side_by_side.h"

#include <ATen/ops/zeros.h>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <optional>
#include <set>

#include "core/recipe/recipe_file.h"
#include "core/report/latency.h"
#include "core/run/storage/checkpoint.h"
#include "core/run/storage/run_folder.h"
#include "core/run/summary.h"

namespace qat {
namespace {

constexpr std::array kFigureNames = {"float_top1", "int8_top1", "balanced_top1", "size_mb",
                                     "latency_ms"};

using Settings = std::map<std::string, std::string>;

struct ComparedRun {
  std::string folder;
  int64_t seed = 0;
  Settings settings;  // All else that shapes its result.
  std::array<std::optional<double>, kFigureNames.size()> figures;
};

// It adds the deployed model to `timed`, if there is one.
ComparedRun read_run(const std::filesystem::path& folder, std::vector<TimedModel>& timed) {
  const std::filesystem::path source = folder / kCheckpointFile;
  const Checkpoint checkpoint = read_checkpoint(source);
  const Recipe recipe = parse_recipe(checkpoint.plan.recipe, source);
  const Progress& progress = checkpoint.progress;
  ComparedRun run = {folder, recipe.seed, checkpoint.inputs};
  for (const RecipeSetting& setting : settings_of(recipe)) {
    if (setting.shapes_result && setting.key != "seed") run.settings[setting.key] = setting.value;
  }
  const bool is_complete = progress.phase == std::ssize(recipe.phases);
  run.settings["state"] = is_complete ? "complete" : fmt::format("at step {}", progress.steps);
  auto& [floats, integers, balanced, size, latency] = run.figures;
  if (progress.last_scores.contains("float")) floats = progress.last_scores.at("float").top1();
  const Score handed = handed_score(progress);
  if (handed.balanced_top1 >= 0) balanced = handed.balanced_top1;
  if (!progress.last_scores.contains("simulated")) return run;
  integers = handed.top1();
  const ModelCard& card = checkpoint.plan.card;
  const Backend& backend = backend_of(card.target);
  const std::string bytes =
      backend.write(card, backend.lower(to_integer_model(deployed_model(checkpoint, source))));
  size = static_cast<double>(bytes.size()) / 1e6;
  std::unique_ptr<Runner> runner = backend.open(card, bytes, source, 1);
  // A stand-in's speed says nothing of the target's.
  if (!runner->is_target_runtime()) return run;
  latency = 0;
  const auto [width, height] = card.preprocessing.image_size;
  timed.push_back({std::move(runner), at::zeros({1, height, width, kImageChannels}, at::kByte)});
  return run;
}

std::string value_of(const ComparedRun& run, const std::string& key) {
  return run.settings.contains(key) ? run.settings.at(key) : "";
}

std::vector<std::string> differing_keys(const std::vector<ComparedRun>& runs) {
  std::set<std::string> keys;
  for (const ComparedRun& run : runs) {
    for (const auto& [key, value] : run.settings) {
      const auto differs = [&](const ComparedRun& other) { return value_of(other, key) != value; };
      if (!keys.contains(key) && std::ranges::any_of(runs, differs)) keys.insert(key);
    }
  }
  return {keys.begin(), keys.end()};
}

// `combine` gets the runs' values of each figure that all of them have.
RunTable::Row row_of(std::string name, std::string seed, std::span<const ComparedRun> runs,
                     const std::vector<std::string>& keys,
                     double (*combine)(const std::vector<double>&)) {
  RunTable::Row row = {{std::move(name)}, runs.size() > 1};
  for (const std::string& key : keys) row.cells.push_back(value_of(runs.front(), key));
  row.cells.push_back(std::move(seed));
  for (size_t figure = 0; figure < kFigureNames.size(); ++figure) {
    std::vector<double> values;
    for (const ComparedRun& run : runs) {
      if (const std::optional<double>& value = run.figures.at(figure)) values.push_back(*value);
    }
    row.cells.push_back(values.size() == runs.size() ? fmt::format("{:.2f}", combine(values)) : "");
  }
  return row;
}

void add_rows(std::span<const ComparedRun> runs, const std::vector<std::string>& keys,
              RunTable& table) {
  using Values = const std::vector<double>&;
  const auto mean = [](Values values) {
    return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
  };
  for (const ComparedRun& run : runs)
    table.rows.push_back(row_of(run.folder, std::to_string(run.seed), {&run, 1}, keys, mean));
  if (runs.size() == 1) return;
  const auto name = [&](const char* what) { return fmt::format("{} of {}", what, runs.size()); };
  table.rows.push_back(row_of(name("mean"), "", runs, keys, mean));
  table.rows.push_back(row_of(name("lowest"), "", runs, keys,
                              [](Values values) { return std::ranges::min(values); }));
  table.rows.push_back(row_of(name("highest"), "", runs, keys,
                              [](Values values) { return std::ranges::max(values); }));
}

}  // namespace

RunTable compare_runs(const std::vector<std::filesystem::path>& folders) {
  std::vector<ComparedRun> runs;
  std::vector<TimedModel> timed;
  std::set<std::filesystem::path> seen;
  for (const std::filesystem::path& folder : folders) {
    if (seen.insert(std::filesystem::canonical(folder)).second)
      runs.push_back(read_run(folder, timed));
  }
  const std::vector<double> latencies = median_latencies(timed);
  auto latency = latencies.begin();
  for (ComparedRun& run : runs) {
    if (run.figures.back()) run.figures.back() = *latency++;
  }
  const std::vector<std::string> keys = differing_keys(runs);
  RunTable table = {{"run"}, 1 + keys.size()};
  table.headings.insert(table.headings.end(), keys.begin(), keys.end());
  table.headings.emplace_back("seed");
  table.headings.insert(table.headings.end(), kFigureNames.begin(), kFigureNames.end());
  for (auto first = runs.begin(); first != runs.end();) {
    const auto end = std::stable_partition(
        first, runs.end(),
        [settings = first->settings](const ComparedRun& run) { return run.settings == settings; });
    add_rows({first, end}, keys, table);
    first = end;
  }
  return table;
}

}  // namespace qat
