#include <atomic>
#include <cstdlib>
#include <fstream>

#include "cmd/launch.h"
#include "core/base/error.h"
#include "core/engine/cuda.h"
#include "core/engine/host_memory.h"
#include "core/io/model_files.h"
#include "core/launch/activity.h"
#include "core/launch/cgroup.h"
#include "core/launch/cores.h"
#include "core/launch/stop_signal.h"
#include "core/quant/layer_table.h"
#include "core/recipe/recipe_file.h"
#include "core/report/run_report.h"
#include "core/run/hyperparameters.h"
#include "core/run/inputs/weights_defaults.h"
#include "core/run/memory_need.h"
#include "core/run/preparation.h"
#include "core/run/storage/continuation.h"
#include "core/run/summary.h"
#include "core/run/trainer.h"

namespace qat {
namespace {

// One to feed the device, and at least one to decode images.
constexpr int kFewestUsefulCores = 2;

void describe_run(const Preparation& run, const Batching& batching, Console& console) {
  const Inputs& inputs = run.inputs;
  const Graph& graph = inputs.card.graph;
  console.say(fmt::format("model: {}, {:.2f} M parameters, {} classes, target {}",
                          inputs.card.architecture,
                          static_cast<double>(graph.parameter_count()) / 1e6, graph.classes(),
                          run.recipe.quantization.target));
  console.say(fmt::format("data: {} training and {} validation images, {} steps of {} an epoch",
                          inputs.train.size(), inputs.validation.size(), batching.steps_per_epoch,
                          batching.images_per_step));
  if (!inputs.held_out.empty()) {
    console.say(fmt::format(
        "there is no validation split, so those are held out of each class. {} lists them",
        kHeldOutFile));
  }
  for (const std::string& warning : inputs.warnings) console.say("warning: " + warning);
  for (const std::string& line : run.choices) console.say(line);
}

void describe_place(const Recipe& recipe, const Machine& machine, const Rank& rank,
                    Console& console) {
  console.say(fmt::format("ranks: {}, on {}", rank.group.size(), describe(machine)));
  if (machine.jpeg_device) {
    console.say(fmt::format("the GPU decodes up to {:.0f}% of the training images, {} JPEG engines",
                            100 * machine.gpu_share,
                            machine.jpeg_device->has_engines() ? "with" : "without"));
  }
  if (machine.cache_mb < recipe.data.cache_mb) {
    console.say(fmt::format("the memory limit leaves {} MB of data.cache_mb", machine.cache_mb));
  }
  const int wanted_cores = std::max(kFewestUsefulCores, static_cast<int>(recipe.data.workers));
  if (const auto warning = pinning_warning(rank.topology, wanted_cores)) {
    console.say("warning: " + *warning);
  }
  if (const int gpus = cuda::device_count();
      rank.device.is_cuda() && gpus > rank.topology.local_size) {
    console.say(fmt::format("this host shows {} GPUs, and the run uses {}: one for each rank here",
                            gpus, rank.topology.local_size));
  }
}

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
  const bool is_first = rank.group.rank() == 0;
  const std::filesystem::path& output = given.plain.output;
  // A new run makes its folder only once its inputs have passed.
  auto folder = is_first && has_checkpoints(output) ? std::make_unique<RunFolder>(output) : nullptr;
  std::optional<Checkpoint> checkpoint = share_checkpoint(rank.group, folder.get(), given.plain);
  const Checkpoint* resumed = checkpoint ? &*checkpoint : nullptr;
  Preparation prepared =
      prepare_run(given, resumed, {rank.device, rank.cores, rank.group, rank.group.size()});
  const Recipe& recipe = prepared.recipe;
  const Inputs& inputs = prepared.inputs;
  const Machine& machine = prepared.machine;
  RunIdentity identity = identify_run(prepared.given, inputs, resumed, rank.cores, rank.group);
  identity.default_training = prepared.default_training;
  std::vector<std::string> changes;
  if (checkpoint) changes = changes_since(*checkpoint, recipe, inputs, identity);
  const std::string grown = checkpoint ? reopen(*checkpoint, recipe, folder.get(), rank.group) : "";
  if (!grown.empty()) changes.push_back(grown);
  const bool complete = checkpoint && checkpoint->progress.phase == std::ssize(recipe.phases);
  // A complete run takes no step, so its batch need not fit the ranks.
  const Batching batching = plan_batching(recipe, inputs.train, complete ? 1 : rank.group.size(),
                                          checkpoint ? checkpoint->progress.images_per_step : 0);
  auto model = std::make_unique<const Model>(make_model(inputs.card, rank.device));
  const std::string weights = checkpoint ? "" : start_model(*model, recipe, inputs);

  Console console(is_first, recipe.runtime.log_every_steps);
  const auto whole_run = [&] {
    return Run{recipe, inputs,     identity, batching,    machine,
               *model, rank.group, console,  folder.get()};
  };
  std::string memory_warning;
  if (const std::optional<int64_t> limit = cgroup_memory_limit(); limit && !complete) {
    const MemoryNeed need =
        estimate_memory(whole_run(), checkpoint && checkpoint->progress.calibrated);
    const int ranks = rank.topology.local_size;
    memory_warning = judge_memory(need, ranks, *limit, recipe, batching, checkpoint.has_value());
    const double spare_mb = (static_cast<double>(*limit) / ranks - need.peak()) / 1e6;
    prepared.machine.cache_mb =
        std::clamp(static_cast<int64_t>(spare_mb), int64_t{0}, machine.cache_mb);
  }
  if (is_first) {
    if (!checkpoint) {
      if (!folder) folder = std::make_unique<RunFolder>(output);
      claim_folder(*folder, recipe);
    }
    folder->begin(to_yaml(recipe), hyperparameters_of(recipe, inputs.card, batching),
                  checkpoint ? checkpoint->progress.metrics_bytes : 0);
    if (!inputs.held_out.empty()) folder->write({{kHeldOutFile, list_of(inputs.validation)}});
    console.open_log(folder->path() / kLogFile);
    failure_log.file.open(folder->path() / kLogFile, std::ios::app);
    failure_log.is_open = true;
  }
  for (const std::string& line : changes) console.say(line);
  describe_run(prepared, batching, console);
  describe_place(recipe, machine, rank, console);
  if (!memory_warning.empty()) console.say(memory_warning);

  auto trainer = std::make_unique<Trainer>(whole_run());
  if (checkpoint) {
    trainer->restore(*checkpoint, !grown.empty());
    console.say(fmt::format("{} after step {}", complete ? "this run was complete" : "resuming",
                            checkpoint->progress.steps));
    checkpoint.reset();
  } else {
    // Random numbers can differ in their last bit between CPU types, and ranks must not.
    rank.group.all_reduce(model->parameters(), Reduction::kMax);
    console.say(weights);
  }
  while (std::optional<Placement> placement = trainer->train()) {
    trainer.reset();
    prepared.inputs.card.placement = std::move(*placement);
    model = std::make_unique<const Model>(make_model(inputs.card, rank.device));
    trainer = std::make_unique<Trainer>(whole_run());
    trainer->restore(share_checkpoint(rank.group, folder.get(), recipe).value_or(Checkpoint()),
                     /*was_reopened=*/true);
  }
  const Progress progress = trainer->progress();
  const KnownLogits known = trainer->known_logits();
  // The report needs their memory.
  trainer.reset();
  model.reset();
  give_back_freed_memory();
  if (is_first) close_run(prepared, progress, known, *folder, console);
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
