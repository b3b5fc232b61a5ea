#include <atomic>
#include <cstdlib>
#include <fstream>

#include "cmd/launch.h"
#include "core/base/error.h"
#include "core/io/model_files.h"
#include "core/launch/activity.h"
#include "core/launch/cores.h"
#include "core/quant/layer_table.h"
#include "core/recipe/recipe_file.h"
#include "core/report/run_report.h"
#include "core/run/description.h"
#include "core/run/inputs/weights_defaults.h"
#include "core/run/rank_run.h"
#include "core/run/summary.h"

namespace qat {
namespace {

int dry_run(const GivenRecipe& given, const LaunchArguments& launch) {
  wants_cuda(launch.device);
  SingleProcess alone;
  const int ranks = std::max(launch.nproc, 1) * launch.nnodes;
  const Preparation run = prepare_run(given, nullptr, {at::kCPU, cores_for_rank({}), alone, ranks});
  const ModelCard& card = run.inputs.card;
  const std::string weights = start_model(make_model(card, at::kCPU), run.recipe, run.inputs);
  Console console(true);
  describe_run(run, plan_batching(run.recipe, run.inputs.train, ranks), console);
  console.say(weights);
  for (const std::string& line : layer_table(card.graph, card.placement)) console.say(line);
  fmt::print("{}", to_yaml(run.recipe));
  return 0;
}

// The summary is printed whatever becomes of the report, since the models are safe by now.
void close_run(const Preparation& run, const Progress& progress, const KnownLogits& known,
               const RunFolder& folder, Console& console) {
  const auto print_summary = [&] {
    console.say(account_of(seconds_by_activity()));
    for (const std::string& line :
         summary_of(run.recipe, progress, run.inputs.card, folder.path())) {
      console.say(line);
    }
  };
  const int64_t images = run.recipe.runtime.report_images;
  try {
    if (images > 0 && !has_current_report(folder.path())) {
      const auto index = [&](const Checkpoint&, const Recipe&) { return run.inputs.validation; };
      write_report(folder, {images, run.machine, index, known}, console);
    }
  } catch (...) {
    print_summary();
    console.say(fmt::format("\nthere is no new {}; the same command writes it", kReportFile));
    throw;
  }
  print_summary();
}

// train.log, for the failure that ends the run. Any thread may report that.
struct FailureLog {
  std::ofstream file;
  std::atomic<bool> is_open = false;
};

int train_on_rank(const GivenRecipe& given, const Rank& rank, FailureLog& failure_log) {
  RankRun run(given, {rank.device, rank.cores, rank.group, rank.group.size()}, rank.topology);
  run.open_folder();
  const RunFolder* folder = run.folder();
  if (folder != nullptr) {
    failure_log.file.open(folder->path() / kLogFile, std::ios::app);
    failure_log.is_open = true;
  }
  const auto [progress, known_logits] = run.train();
  if (folder != nullptr)
    close_run(run.preparation(), progress, known_logits, *folder, run.console());
  return 0;
}

GivenRecipe read_given(const TrainArguments& arguments) {
  const RecipeText text = {read_recipe_file(arguments.recipe), arguments.recipe,
                           arguments.overrides};
  Recipe plain = parse_recipe(text, "");
  if (!arguments.output.empty()) plain.output = arguments.output;
  GivenRecipe given = {text, plain, plain};
  try {
    take_defaults_from_weights(given.for_new_run);
  } catch (const std::runtime_error&) {
    // Of several hosts, only the first need see the run's folder.
    const LaunchArguments& launch = arguments.launch;
    const bool may_resume = has_checkpoints(plain.output) || launch.nnodes > 1 ||
                            topology_from_environment({launch.master_addr, launch.master_port});
    if (arguments.dry_run || !may_resume) throw;
    given.failure = std::current_exception();
  }
  return given;
}

}  // namespace

int run_train(const TrainArguments& arguments) {
  const GivenRecipe given = read_given(arguments);
  const Recipe& recipe = given.for_new_run;
  if (arguments.dry_run) return dry_run(given, arguments.launch);

  // NCCL's sums within an NVSwitch are not in a fixed order.
  if (recipe.runtime.deterministic) setenv("NCCL_NVLS_ENABLE", "0", 0);

  FailureLog failure_log;
  const auto log_failure = [&](const std::string& message) {
    if (!failure_log.is_open) return;
    failure_log.file << log_line("error: " + message) << '\n' << std::flush;
  };
  return launch(
      arguments.launch,
      {.uses_all_gpus = true, .timeout_s = recipe.runtime.timeout_s, .on_failure = log_failure},
      [&](const Rank& rank) { return train_on_rank(given, rank, failure_log); });
}

}  // namespace qat
