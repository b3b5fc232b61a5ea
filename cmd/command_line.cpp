#include "cmd/command_line.h"

#include <CLI/CLI.hpp>

#include "cmd/commands.h"
#include "cmd/completion.h"
#include "cmd/shared_files.h"
#include "core/base/error.h"
#include "core/recipe/recipe_file.h"

namespace qat {
namespace {

constexpr int kMaxRanks = 1 << 16;
constexpr const char* kAllGpus = "one a GPU, or 1 on the CPU";

constexpr std::string_view kFooter = R"(Examples:
  qat-train demo
  qat-train recipe.yaml --set data.root=~/imagenet
  qat-train recipe.yaml --nproc 8 --set phases.0.epochs=2
  qat-train eval runs/resnet18/int8.onnx --data ~/imagenet
  qat-train predict runs/resnet18/int8.onnx photo.jpg

Recipes to start from: {}
Running the same command again resumes it.
Exit codes: 0 done, 1 a failure while running, 2 bad usage or input, 128+N saved on signal N.)";

CLI::App& add_command(CLI::App& app, const char* name, const char* help, const char* example) {
  return *app.add_subcommand(name, help)->footer(fmt::format("Example:\n  {}", example));
}

void add_device(CLI::App& command, std::string& device) {
  command.add_option("--device", device, "Default: auto, which is cuda if there is a GPU")
      ->transform(CLI::IsMember({"auto", "cpu", "cuda"}, CLI::ignore_case));
}

void add_launch(CLI::App& command, LaunchArguments& launch, const std::string& default_nproc) {
  add_device(command, launch.device);
  command.add_option("--nproc", launch.nproc, "Processes on this host. Default: " + default_nproc)
      ->check(CLI::Range(1, kMaxRanks));
  command.add_option("--nnodes", launch.nnodes, "The number of hosts")
      ->check(CLI::Range(1, kMaxRanks));
  command.add_option("--node-rank", launch.node_rank, "This host's number, from 0");
  command.add_option("--master-addr", launch.master_addr, "The name or address of host 0");
  command.add_option("--master-port", launch.master_port, "The port on which host 0 listens");
}

void add_overrides(CLI::App& command, std::vector<std::string>& overrides,
                   const char* help = "Override a recipe key; may be repeated") {
  command.add_option("--set", overrides, help)->type_name("KEY=VALUE")->allow_extra_args(false);
}

void add_json(CLI::App& command, bool& json) {
  command.add_flag("--json", json, "Print one JSON object, and nothing else, on standard output");
}

void add_columns(CLI::App& command, ListColumns& columns) {
  command.add_option("--image-column", columns.image, "As data.image_column in a recipe");
  command.add_option("--label-column", columns.label, "As data.label_column; may be repeated")
      ->allow_extra_args(false);
  command.add_option("--split-column", columns.split, "As data.split_column");
}

void add_full_scale(CLI::App& command, int64_t& full_scale, const char* help) {
  command.add_option("--full-scale", full_scale, help)
      ->check(CLI::Range(int64_t{1}, kMaxFullScale));
}

void add_model(CLI::App& command, std::filesystem::path& model, std::vector<std::string>& overrides,
               bool& skip_bad_images) {
  command
      .add_option("model", model, "A model file or checkpoint from a run, or any ONNX classifier")
      ->required();
  add_overrides(command, overrides, "Set data.classes, or a recipe key of preprocessing");
  command.add_flag("--skip-bad-images", skip_bad_images, "Leave out images that cannot be used");
}

void add_training(CLI::App& command, TrainArguments& train) {
  add_overrides(command, train.overrides);
  command.add_option("--output", train.output, "The run's folder, in place of the recipe's");
  command.add_flag("--dry-run", train.dry_run, "Check and print the recipe, and do not train");
  add_launch(command, train.launch, kAllGpus);
}

CLI::App& add_demo(CLI::App& app, TrainArguments& demo) {
  CLI::App& command = add_command(app, "demo", "Train on the bundled images, into runs/demo",
                                  "qat-train demo --set phases.float.epochs=1");
  add_training(command, demo);
  return command;
}

CLI::App& add_eval(CLI::App& app, EvalArguments& eval) {
  CLI::App& command = add_command(app, "eval", "Measure a model file's accuracy",
                                  "qat-train eval runs/demo/int8.onnx --data runs/demo-data");
  add_model(command, eval.model, eval.overrides, eval.skip_bad_images);
  command.add_option("--data", eval.data, "A data set's root, or one split")->required();
  command.add_option("--labels", eval.labels, "The label file of a flat folder");
  add_columns(command, eval.columns);
  add_full_scale(command, eval.full_scale, "In place of the model's data.full_scale");
  command.add_option("--logits", eval.logits, "Write logits and labels to this safetensors file");
  command.add_option("--batch-size", eval.batch_size, "Images at a time")
      ->capture_default_str()
      ->check(CLI::Range(1, 1 << 16));
  add_json(command, eval.json);
  add_launch(command, eval.launch, "1");
  return command;
}

CLI::App& add_predict(CLI::App& app, PredictArguments& predict) {
  CLI::App& command =
      add_command(app, "predict", "Name the class of each image",
                  "qat-train predict runs/demo/int8.onnx runs/demo-data/val/bag --top 1");
  add_model(command, predict.model, predict.overrides, predict.skip_bad_images);
  command.add_option("images", predict.images, "Image files, and folders of them")->required();
  command.add_option("--top", predict.top, "How many classes to give for each")
      ->capture_default_str()
      ->check(CLI::Range(1, INT32_MAX));
  add_json(command, predict.json);
  add_device(command, predict.device);
  return command;
}

CLI::App& add_trace(CLI::App& app, TraceArguments& trace) {
  CLI::App& command = add_command(
      app, "trace", "Write every layer's codes for an image, or check a board's against them",
      "qat-train trace runs/demo/int8.safetensors runs/demo-data/val/bag/0000.png --output trace");
  command.add_option("model", trace.model, "A run's int8.tflite, int8.safetensors or checkpoint")
      ->required();
  command.add_option("image", trace.image, "An image file")->required();
  add_overrides(command, trace.overrides, "Set a recipe key of preprocessing");
  command.add_option("--output", trace.output, "The folder to write to");
  command.add_option("--against", trace.against, "A folder of dumps. Exits with 1 if any differs");
  return command;
}

CLI::App& add_export(CLI::App& app, ExportArguments& exported) {
  CLI::App& command =
      add_command(app, "export", "Write a checkpoint's model files",
                  "qat-train export runs/demo/checkpoint.safetensors --output exported");
  command.add_option("checkpoint", exported.checkpoint, "A checkpoint.safetensors")->required();
  command.add_option("--output", exported.output, "The folder to write to")->required();
  command.add_option("--input", exported.input, "In place of export.input")
      ->transform(CLI::IsMember({"float", "uint8"}, CLI::ignore_case));
  return command;
}

CLI::App& add_report(CLI::App& app, ReportArguments& report) {
  CLI::App& command =
      add_command(app, "report", "Write a run's report.html, or compare several runs",
                  "qat-train report runs/demo");
  command.add_option("run", report.folders, "A run's folder, or several")->required();
  command.add_option("--output", report.output,
                     "Where a comparison goes. Default: the folder that has the first run");
  CLI::Option* data = command.add_option("--data", report.data,
                                         "A data set's root, or one split. Default: the run's own");
  command.add_option("--labels", report.labels, "The label file of a flat folder")->needs(data);
  add_columns(command, report.columns);
  command.add_option("--images", report.images, "In place of runtime.report_images")
      ->check(CLI::Range(int64_t{1}, kMaxReportImages));
  return command;
}

CLI::App& add_bench(CLI::App& app, BenchArguments& bench) {
  CLI::App& command = add_command(app, "bench", "Time a recipe's steps and its loader",
                                  "qat-train bench runs/demo/recipe.yaml --set data.batch_size=16");
  command.add_option("recipe", bench.recipe, "The YAML recipe")->required();
  add_overrides(command, bench.overrides);
  command.add_option("--steps", bench.steps, "Timed steps a phase. Default: 5, or 30 on a GPU")
      ->check(CLI::Range(1, 1 << 20));
  add_json(command, bench.json);
  add_launch(command, bench.launch, "1");
  return command;
}

CLI::App& add_check_data(CLI::App& app, CheckDataArguments& check) {
  CLI::App& command =
      add_command(app, "check-data", "Count a data set's images, and list all its faults",
                  "qat-train check-data runs/demo-data");
  command.add_option("data", check.root, "A data set's root, or one split")->required();
  command.add_option("--train", check.layout.train.images, "As data.train in a recipe");
  command.add_option("--val", check.layout.validation.images, "As data.val");
  command.add_option("--train-labels", check.layout.train.labels, "As data.train_labels");
  command.add_option("--val-labels", check.layout.validation.labels, "As data.val_labels");
  command.add_option("--classes", check.layout.classes, "As data.classes");
  command.add_option("--val-fraction", check.val_fraction, "As data.val_fraction")
      ->check(CLI::Range(0.0, 1.0));
  add_columns(command, check.layout.columns);
  command.add_flag("--allow-overlap", check.layout.allow_overlap, "As data.allow_overlap");
  const auto choose_case = [&check](const std::string& name) {
    if (name == "merge") check.layout.case_variants = CaseVariants::kMerge;
    if (name == "keep") check.layout.case_variants = CaseVariants::kKeep;
  };
  command.add_option_function<std::string>("--case-variants", choose_case, "As data.case_variants")
      ->transform(CLI::IsMember({"stop", "merge", "keep"}, CLI::ignore_case));
  add_full_scale(command, check.full_scale, "As data.full_scale");
  add_json(command, check.json);
  return command;
}

CLI::App& add_doctor(CLI::App& app, LaunchArguments& doctor) {
  CLI::App& command =
      add_command(app, "doctor", "Print versions and devices, and check the kernels on them",
                  "qat-train doctor --device cpu");
  add_launch(command, doctor, kAllGpus);
  return command;
}

CommandWords words_of(const CLI::App& command) {
  CommandWords words = {.name = command.get_name()};
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) words.options.push_back("--" + name);
  }
  return words;
}

int print_completion(const CLI::App& app) {
  std::vector<CommandWords> subcommands;
  for (const CLI::App* command : app.get_subcommands({})) subcommands.push_back(words_of(*command));
  fmt::print("{}", completion_script(words_of(app), subcommands));
  return 0;
}

void require_subcommand_first(const CLI::App& app) {
  if (app.get_subcommands().empty()) return;
  for (const CLI::Option* option : app.get_options()) {
    if (option->count() == 0) continue;
    throw InputError("{} does not belong before '{}'. Put the subcommand first", option->get_name(),
                     app.get_subcommands().front()->get_name());
  }
}

}  // namespace

int run_command_line(int argc, char** argv) {
  const LaunchArguments launch = {.argv = {argv, argv + argc}};
  CLI::App app("Quantization-aware training of image classifiers.", "qat-train");
  app.set_version_flag("--version", "qat-train " QAT_VERSION);
  app.require_subcommand(0, 1);
  app.footer(fmt::format(kFooter, (shared_folder() / "configs").string()));
#if CLI11_VERSION_MAJOR * 100 + CLI11_VERSION_MINOR >= 206
  app.get_formatter()->enable_footer_formatting(false);
#endif

  TrainArguments train = {.launch = launch};
  app.add_option("recipe", train.recipe, "The YAML recipe to train");
  add_training(app, train);
  bool lists_keys = false;
  app.add_flag("--help-recipe", lists_keys, "List all recipe keys");

  EvalArguments eval = {.launch = launch};
  PredictArguments predict;
  TraceArguments trace;
  ExportArguments exported;
  ReportArguments report;
  BenchArguments bench = {.launch = launch};
  CheckDataArguments check;
  LaunchArguments doctor = launch;
  const std::vector<std::pair<const CLI::App*, std::function<int()>>> commands = {
      {&add_demo(app, train), [&] { return run_demo(train); }},
      {&add_eval(app, eval), [&] { return run_eval(eval); }},
      {&add_predict(app, predict), [&] { return run_predict(predict); }},
      {&add_trace(app, trace), [&] { return run_trace(trace); }},
      {&add_export(app, exported), [&] { return run_export(exported); }},
      {&add_report(app, report), [&] { return run_report(report); }},
      {&add_bench(app, bench), [&] { return run_bench(bench); }},
      {&add_check_data(app, check), [&] { return run_check_data(check); }},
      {&add_doctor(app, doctor), [&] { return run_doctor(doctor); }},
      {&add_command(app, "completion", "Print the completion script for bash and zsh",
                    "source <(qat-train completion)"),
       [&] { return print_completion(app); }}};

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw InputError("{}. See qat-train --help", error.what());
  }
  require_subcommand_first(app);
  for (const auto& [command, run] : commands) {
    if (command->parsed()) return run();
  }
  if (lists_keys) {
    fmt::print("{}", recipe_reference());
    return 0;
  }
  if (train.recipe.empty()) throw InputError("give a recipe or a subcommand. See qat-train --help");
  return run_train(train);
}

}  // namespace qat
