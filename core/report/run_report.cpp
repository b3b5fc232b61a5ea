#include "core/report/run_report.h"

#include <ATen/Parallel.h>
#include <ATen/ops/cat.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/base/error.h"
#include "core/engine/host_memory.h"
#include "core/io/model_files.h"
#include "core/kernels/reference/reference_kernels.h"
#include "core/launch/activity.h"
#include "core/launch/stop_signal.h"
#include "core/ptq/layer_state.h"
#include "core/quant/layer_table.h"
#include "core/recipe/recipe_file.h"
#include "core/report/comparison.h"
#include "core/report/layer_probe.h"
#include "core/report/page.h"
#include "core/report/remedies.h"
#include "core/report/report_page.h"
#include "core/run/budget.h"
#include "core/run/machine.h"
#include "core/run/storage/checkpoint.h"
#include "core/run/summary.h"
#include "core/sources/folder_source.h"
#include "data/codecs/thumbnail.h"

namespace qat {
namespace fs = std::filesystem;
namespace {

constexpr size_t kMostRules = 3;
constexpr double kLeastShareForRule = 0.1;

ProgressSeen shown_on(Console& console, const char* activity) {
  return [&console, activity, watch = Stopwatch()](int64_t done, int64_t total) {
    if (const int signal = requested_stop_signal(); signal != 0) throw Stopped{signal};
    report_activity(activity);
    console.show_progress({.label = activity,
                           .done = done,
                           .total = total,
                           .seconds_left = seconds_left(watch.seconds(), done, total)});
  };
}

// Shows `comparer` a sample of `images`, and returns the pixels of `probed` of them. It decodes
// only those, if the logits of all are known.
at::Tensor compare_on(const ImageFolder& images, const Recipe& recipe, int64_t probed,
                      const KnownLogits& known, Comparer& comparer, const ProgressSeen& progress) {
  const Preprocessing& preprocessing = recipe.data.preprocessing;
  const std::set<int64_t> indices = compared_images(images.size(), probed);
  const int64_t count = std::ssize(indices);
  const bool all_known = std::ranges::all_of(indices, [&](int64_t index) {
    return known.of_float.contains(index) && known.of_int8.contains(index);
  });
  const auto is_loaded = [&](int64_t i) { return !all_known || i * probed % count < probed; };
  BatchPlan plan;  // A batch has one image, so its file is known.
  for (int64_t i = 0; const int64_t index : indices) {
    if (is_loaded(i++)) plan.push_back({{.index = index}});
  }
  Loader loader(images, {.preprocessing = preprocessing, .bad_images = recipe.data.bad_images});
  loader.start(plan);
  std::vector<at::Tensor> sample;
  for (int64_t i = -1; const int64_t index : indices) {
    progress(++i, count);
    at::Tensor image;
    if (is_loaded(i)) {
      const std::optional<Batch> batch = loader.next();
      if (!batch || batch->size == 0) continue;
      image = as_tensors(*batch).images;
      if (std::ssize(sample) * count <= i * probed) sample.push_back(image.clone());
    }
    const fs::path file = images.path(index);
    comparer.add(
        known.of_float.contains(index) ? known.of_float.at(index) : comparer.float_logits(image),
        known.of_int8.contains(index) ? known.of_int8.at(index) : comparer.int8_logits(image),
        index, images.label(index), file.parent_path().filename() / file.filename());
  }
  if (sample.empty()) throw InputError("the validation images are bad. See qat-train check-data");
  return at::cat(sample);
}

void add_thumbnails(const ImageFolder& images, const Preprocessing& preprocessing,
                    std::vector<Mistake>& mistakes) {
  constexpr int kSide = 128;
  BatchPlan plan;
  for (const Mistake& mistake : mistakes) plan.push_back({{.index = mistake.image}});
  Loader loader(images, {.preprocessing = preprocessing, .bad_images = BadImages::kSkip});
  loader.start(plan);
  const ImageSize size = preprocessing.image_size;
  for (Mistake& mistake : mistakes) {
    const std::optional<Batch> batch = loader.next();
    if (!batch || batch->size == 0) continue;
    mistake.thumbnail = thumbnail_of({batch->pixels, size, size.width * kImageChannels}, kSide);
  }
}

void rank_layers(const LayerProbe& probe, const Graph& graph, const QuantizationOptions& options,
                 Findings& findings) {
  const std::vector<LayerFinding> layers = probe.examine();
  const auto cost_of = [&](size_t i) { return layers[i].cost.squared_error; };
  std::vector<size_t> order(layers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), cost_of);
  double total = 0;
  for (const size_t i : order) total += cost_of(i);

  std::vector<NodeId> costliest;
  for (const size_t i : order) {
    findings.layers.push_back(layers[i]);
    const bool matters = costliest.empty() || cost_of(i) >= kLeastShareForRule * total;
    if (matters && cost_of(i) > 0 && costliest.size() < kMostRules) {
      costliest.push_back(probe.layers()[i]);
    }
  }
  std::vector<CostlyLayer> costly;
  for (const Deviation& of_weights : probe.weight_costs(costliest)) {
    const size_t rank = costly.size();
    costly.push_back({costliest[rank], of_weights.squared_error / cost_of(order[rank])});
  }
  const std::vector<Rule> suggested = rules_for_more_bits(graph, options, costly);
  if (suggested.empty() || findings.diagnosis.blames_training) return;
  for (const Rule& rule : options.rules) findings.rules.push_back(to_yaml(rule));
  for (const Rule& rule : suggested) findings.rules.push_back(to_yaml(rule));
}

// Returns the pixels of the images to probe.
at::Tensor compare_files(const fs::path& folder, const ModelCard& card,
                         const IntegerModel& integers, const ImageFolder& images,
                         const Recipe& recipe, const ReportOptions& options, Console& console,
                         Findings& findings) {
  const int threads =
      recipe.runtime.threads > 0 ? static_cast<int>(recipe.runtime.threads) : options.machine.cores;
  at::set_num_threads(threads);
  int64_t count = options.images > 0 ? options.images : recipe.runtime.report_images;
  if (count == 0) count = RuntimeOptions().report_images;
  const auto read_floats = [&, file = std::string(folder / kFloatFile)] {
    const TensorFile weights = parse_safetensors(read_file(file), file);
    return to_integer_model(read_float_model(card.graph, weights.tensors, file));
  };
  Comparer comparer(card, read_floats(), integers, threads);
  give_back_freed_memory();
  at::Tensor sample = compare_on(images, recipe, count, options.known, comparer,
                                 shown_on(console, "comparing the models"));
  Comparison& comparison =
      findings.comparison.emplace(std::move(comparer).finish(sample.slice(0, 0, 1)));
  add_thumbnails(images, recipe.data.preprocessing, comparison.mistakes);
  return sample;
}

void examine_int8_model(const fs::path& folder, Checkpoint checkpoint, const Recipe& recipe,
                        const ReportOptions& options, Console& console, Findings& findings) {
  const ModelCard& card = checkpoint.plan.card;
  const ImageFolder images = options.index_images(checkpoint, recipe);
  std::optional<Model> model = deployed_model(checkpoint, folder / kCheckpointFile);
  checkpoint.tensors.clear();
  IntegerModel integers = to_integer_model(*model);
  const Pins pins = checkpoint.progress.pins;
  const Model unquantized =
      read_float_model(card.graph, with_usable_floats(*model, pins).float_state(), "the model");
  model.reset();
  give_back_freed_memory();
  const at::Tensor sample =
      compare_files(folder, card, integers, images, recipe, options, console, findings);
  give_back_freed_memory();
  findings.probed_images = sample.size(0);
  const std::unique_ptr<Kernels> plain_kernels = make_reference_kernels(at::kCPU);
  const LayerProbe probe(
      backend_of(card.target), std::move(integers), unquantized,
      options.machine.device.is_cpu() ? *options.machine.kernels : *plain_kernels, sample,
      normalization_of(recipe.data.preprocessing), shown_on(console, "probing the layers"));
  findings.widths = describe_widths(card.graph, card.placement);
  findings.budget = checkpoint.progress.widths;
  const QuantizationOptions chosen =
      with_chosen_widths(card.graph, recipe.quantization, findings.budget);
  for (const Rule& rule : chosen.rules) findings.chosen_rules.push_back(to_yaml(rule));
  rank_layers(probe, card.graph, chosen, findings);
  findings.lacks_float_weights =
      pins.has_chosen_codes() && std::ranges::any_of(card.placement.nodes, has_coarse_weights);
  for (LayerFinding& layer : findings.layers) {
    if (pins.has_chosen_codes() && layer.weight_bits < kLeastFineBits) layer.weight_snr.reset();
  }
}

}  // namespace

bool has_current_report(const fs::path& folder) {
  std::error_code missing;
  return fs::last_write_time(folder / kReportFile, missing) >=
         fs::last_write_time(folder / kCheckpointFile);
}

void write_report(const RunFolder& run, const ReportOptions& options, Console& console) {
  report_activity("writing the report");
  const fs::path folder = run.path();
  const fs::path path = folder / kReportFile;
  const fs::path source = folder / kCheckpointFile;
  if (fs::exists(path) && !is_report_page(read_file(path))) {
    throw InputError("{}: qat-train did not write this file. Move it", path.string());
  }
  Checkpoint checkpoint = read_checkpoint(source);
  const Progress& progress = checkpoint.progress;
  const Recipe recipe = parse_recipe(checkpoint.plan.recipe, source);
  Findings findings = {
      .architecture = checkpoint.plan.card.architecture,
      .target = checkpoint.plan.card.target,
      .class_names = checkpoint.plan.card.class_names,
      .recipe = checkpoint.plan.recipe,
      .steps = progress.steps,
      .complete = progress.phase == std::ssize(recipe.phases),
      .rows = parse_rows(read_file(folder / kMetricsFile).substr(0, progress.metrics_bytes)),
      .scores = progress.last_scores,
      .handed = handed_score(progress)};
  if (findings.complete) {
    findings.diagnosis = diagnose_run(recipe, progress);
    findings.verdict = judge_run(recipe, progress, findings.class_names);
  }
  if (progress.calibrated)
    examine_int8_model(folder, std::move(checkpoint), recipe, options, console, findings);
  run.write({{kReportFile, report_page(findings)}});
  console.say(fmt::format("wrote {}", (run.path() / kReportFile).string()));
}

}  // namespace qat
