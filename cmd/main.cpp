#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "cmd/commands.h"
#include "core/base/error.h"
#include "core/dist/ending.h"
#include "core/recipe/recipe_file.h"

namespace qat {
namespace {

constexpr int kMaxRanks = 1 << 16;

constexpr const char* kExamples = R"(Examples:
  qat-train configs/mobilenet_v2.yaml --set data.root=~/imagenet
  qat-train configs/resnet18.yaml --nproc 8 --set phases.qat.epochs=2
  qat-train eval runs/resnet18/int8.onnx --data ~/imagenet

Running the same command again resumes it.
Exit codes: 0 done, 1 a failure while running, 2 bad usage or input, 128+N saved on signal N.)";

void add_launch(CLI::App& command, LaunchArguments& launch, const std::string& default_nproc) {
  command.add_option("--device", launch.device, "Default: cuda if there is a GPU, else cpu")
      ->transform(CLI::IsMember({"cpu", "cuda"}, CLI::ignore_case));
  command.add_option("--nproc", launch.nproc, "Processes on this host. Default: " + default_nproc)
      ->check(CLI::Range(1, kMaxRanks));
  command.add_option("--nnodes", launch.nnodes, "The number of hosts")
      ->check(CLI::Range(1, kMaxRanks));
  command.add_option("--node-rank", launch.node_rank, "This host's number, from 0");
  command.add_option("--master-addr", launch.master_addr, "The name or address of host 0");
  command.add_option("--master-port", launch.master_port, "The port on which host 0 listens");
}

void add_overrides(CLI::App& command, std::vector<std::string>& overrides) {
  command.add_option("--set", overrides, "Override a recipe key; may be repeated")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
}

void add_json(CLI::App& command, bool& json) {
  command.add_flag("--json", json, "Print one JSON object, and nothing else, on standard output");
}

CLI::App& add_check_data(CLI::App& app, CheckDataArguments& check) {
  CLI::App& command =
      *app.add_subcommand("check-data", "Count a data set's images, and list all its faults");
  command.add_option("data", check.root, "A data set's root, or one split")->required();
  command.add_option("--train", check.layout.train.images, "As data.train in a recipe");
  command.add_option("--val", check.layout.validation.images, "As data.val");
  command.add_option("--train-labels", check.layout.train.labels, "As data.train_labels");
  command.add_option("--val-labels", check.layout.validation.labels, "As data.val_labels");
  command.add_option("--classes", check.layout.classes, "As data.classes");
  add_json(command, check.json);
  return command;
}

int dispatch(int argc, char** argv) {
  const LaunchArguments launch = {.argv = {argv, argv + argc}};
  CLI::App app("Quantization-aware training of image classifiers.", "qat-train");
  app.set_version_flag("--version", "qat-train " QAT_VERSION);
  app.require_subcommand(0, 1);

  TrainArguments train = {.launch = launch};
  app.add_option("recipe", train.recipe, "The YAML recipe to train");
  add_overrides(app, train.overrides);
  app.add_option("--output", train.output, "The run's folder, in place of the recipe's");
  app.add_flag("--dry-run", train.dry_run, "Check and print the recipe, and write nothing");
  add_launch(app, train.launch, "one a GPU, or 1 on the CPU");
  bool lists_keys = false;
  app.add_flag("--help-recipe", lists_keys, "List all recipe keys");

  EvalArguments eval = {.launch = launch};
  CLI::App& eval_command = *app.add_subcommand("eval", "Measure a model file's accuracy");
  eval_command.add_option("model", eval.model, "A model file or checkpoint from a run")->required();
  eval_command.add_option("--data", eval.data, "A data set's root, or one split")->required();
  eval_command.add_option("--labels", eval.labels, "The label file of a flat folder");
  eval_command.add_flag("--skip-bad-images", eval.skip_bad_images, "Leave out damaged images");
  eval_command.add_option("--logits", eval.logits,
                          "Write logits and labels to this safetensors file");
  eval_command.add_option("--batch-size", eval.batch_size)
      ->capture_default_str()
      ->check(CLI::Range(1, 1 << 16));
  add_json(eval_command, eval.json);
  add_launch(eval_command, eval.launch, "1");

  ExportArguments exported;
  CLI::App& export_command = *app.add_subcommand("export", "Write a checkpoint's model files");
  export_command.add_option("checkpoint", exported.checkpoint, "A checkpoint.safetensors")
      ->required();
  export_command.add_option("--output", exported.output, "The folder to write to")->required();

  BenchArguments bench = {.launch = launch};
  CLI::App& bench_command = *app.add_subcommand("bench", "Time a recipe's steps and its loader");
  bench_command.add_option("recipe", bench.recipe, "The YAML recipe")->required();
  add_overrides(bench_command, bench.overrides);
  bench_command
      .add_option("--steps", bench.steps, "Timed steps a phase. Default: 5, or 30 on a GPU")
      ->check(CLI::Range(1, 1 << 20));
  add_json(bench_command, bench.json);
  add_launch(bench_command, bench.launch, "1");

  CheckDataArguments check;
  const CLI::App& check_command = add_check_data(app, check);

  LaunchArguments doctor = launch;
  CLI::App& doctor_command =
      *app.add_subcommand("doctor", "Print versions and devices, and check the kernels on them");
  add_launch(doctor_command, doctor, "one a GPU, or 1 on the CPU");
  app.footer(kExamples);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw InputError("{}. See qat-train --help", error.what());
  }
  for (const CLI::Option* option : app.get_options()) {
    if (option->count() > 0 && !app.get_subcommands().empty()) {
      throw InputError("{} does not belong before '{}'. Put the subcommand first",
                       option->get_name(), app.get_subcommands().front()->get_name());
    }
  }
  if (eval_command) return run_eval(eval);
  if (export_command) return run_export(exported);
  if (bench_command) return run_bench(bench);
  if (check_command) return run_check_data(check);
  if (doctor_command) return run_doctor(doctor);
  if (lists_keys) {
    fmt::print("{}", recipe_reference());
    return 0;
  }
  if (train.recipe.empty()) throw InputError("give a recipe or a subcommand. See qat-train --help");
  return run_train(train);
}

int exit_code_of(int argc, char** argv) {
  try {
    return dispatch(argc, argv);
  } catch (const InputError& error) {
    print_error(error.what());
    return kExitBadInput;
  } catch (const std::exception& error) {
    print_error(error.what());
    return kExitFailure;
  }
}

}  // namespace
}  // namespace qat

int main(int argc, char** argv) {
  // A file-size limit should be an error that we can explain, like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  const int code = qat::exit_code_of(argc, argv);
  // libtorch would spend a quarter of a second on unregistering its operators.
  std::fflush(nullptr);
  std::_Exit(code);
}
