#include <atomic>
#include <cstdlib>
#include <fstream>

#include "cmd/launch.h"
#include "core/analysis/run_report.h"
#include "core/base/error.h"
#include "core/dist/cores.h"
#include "core/dist/current_failure.h"
#include "core/dist/stop_signal.h"
#include "core/formats/hub/pretrained.h"
#include "core/formats/model_files.h"
#include "core/quant/layer_table.h"
#include "core/recipe/recipe_file.h"
#include "core/train/batching.h"
#include "core/train/resume.h"
#include "core/train/trainer.h"

namespace qat {
namespace {

// One to feed the device, and at least one to decode images.
constexpr int kFewestUsefulCores = 2;

void describe_run(const Recipe& recipe, const Inputs& inputs, int ranks, Console& console) {
  const Graph& graph = inputs.card.graph;
  console.say(fmt::format("model: {}, {:.2f} M parameters, {} classes, target {}",
                          recipe.model.name, static_cast<double>(graph.parameter_count()) / 1e6,
                          graph.classes(), recipe.quantization.target));
  console.say(fmt::format("data: {} training and {} validation images, {} steps of {} an epoch",
                          inputs.train.size(), inputs.validation.size(),
                          steps_per_epoch(recipe, inputs.train, ranks),
                          images_per_rank(recipe, ranks) * ranks));
}

int dry_run(const Recipe& recipe, const LaunchArguments& launch) {
  wants_cuda(launch.device);
  const Inputs inputs = read_inputs(recipe);
  const std::string weights = start_model(make_model(inputs.card, at::kCPU), recipe, inputs);
  Console console(true);
  describe_run(recipe, inputs, std::max(launch.nproc, 1) * launch.nnodes, console);
  console.say(weights);
  for (const std::string& line : layer_table(inputs.card.graph, inputs.card.placement))
    console.say(line);
  fmt::print("{}", to_yaml(recipe));
  return 0;
}

// The models are safe by now, so nothing here fails the run.
void report_on(const Recipe& recipe, const Inputs& inputs, int cores, Console& console) {
  if (recipe.runtime.report_images == 0 || has_current_report(recipe.output)) return;
  const auto warn = [&](const std::string& cause) {
    console.say(fmt::format("warning: there is no new {}: {}. qat-train report writes it",
                            kReportFile, cause));
  };
  try {
    const auto index_images = [&](const ModelCard&, const Recipe&) { return inputs.validation; };
    write_report(recipe.output, {recipe.runtime.report_images, cores, index_images}, console);
  } catch (const Stopped& stopped) {
    warn("stopped by " + signal_name(stopped.signal));
  } catch (...) {
    warn(current_failure().message);
  }
}

int train_on_rank(const Recipe& recipe, const Rank& rank, std::atomic<bool>& owns_log) {
  const bool is_first = rank.group.rank() == 0;
  const Inputs inputs = read_inputs(recipe);
  require_same_run(rank.group, recipe, inputs);
  steps_per_epoch(recipe, inputs.train, rank.group.size());
  const Machine machine = set_up_machine(recipe, rank.device, rank.cores, rank.group);
  const Model model = make_model(inputs.card, rank.device);
  const std::string weights = start_model(model, recipe, inputs);

  const auto folder = is_first ? std::make_unique<RunFolder>(recipe.output) : nullptr;
  std::optional<Checkpoint> checkpoint = find_checkpoint(rank.group, folder.get(), recipe, inputs);
  Console console(is_first);
  if (is_first) {
    folder->begin(to_yaml(recipe), checkpoint ? checkpoint->progress.metrics_bytes : 0);
    console.open_log(recipe.output / kLogFile);
    owns_log = true;
  }
  describe_run(recipe, inputs, rank.group.size(), console);
  console.say(fmt::format("ranks: {}, on {}", rank.group.size(), describe(machine)));
  const int wanted_cores = std::max(kFewestUsefulCores, static_cast<int>(recipe.data.workers));
  if (const auto warning = pinning_warning(rank.topology, wanted_cores)) {
    console.say("warning: " + *warning);
  }

  Trainer trainer({recipe, inputs, machine, model, rank.group, console, folder.get()});
  if (checkpoint) {
    trainer.restore(*checkpoint);
    const bool complete = checkpoint->progress.phase == std::ssize(recipe.phases);
    console.say(fmt::format("{} after step {}", complete ? "this run was complete" : "resuming",
                            checkpoint->progress.steps));
    checkpoint.reset();
  } else {
    // Random numbers can differ in their last bit between CPU types, and ranks must not.
    rank.group.all_reduce(model.parameters(), Reduction::kMax);
    console.say(weights);
  }
  trainer.train();
  if (is_first) report_on(recipe, inputs, rank.cores, console);
  trainer.print_summary();
  return 0;
}

}  // namespace

int run_train(const TrainArguments& arguments) {
  Recipe recipe = load_recipe(arguments.recipe, arguments.overrides);
  if (!arguments.output.empty()) recipe.output = arguments.output;
  fetch_pretrained(recipe);
  if (arguments.dry_run) return dry_run(recipe, arguments.launch);

  // NCCL's sums within an NVSwitch are not in a fixed order.
  if (recipe.runtime.deterministic) setenv("NCCL_NVLS_ENABLE", "0", 0);

  std::atomic<bool> owns_log = false;
  const auto log_failure = [&](const std::string& message) {
    if (!owns_log) return;
    std::ofstream(recipe.output / kLogFile, std::ios::app) << log_line("error: " + message) << '\n';
  };
  return launch(
      arguments.launch,
      {.uses_all_gpus = true, .timeout_s = recipe.runtime.timeout_s, .on_failure = log_failure},
      [&](const Rank& rank) { return train_on_rank(recipe, rank, owns_log); });
}

}  // namespace qat
