#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cmd/launch.h"
#include "core/base/stopwatch.h"
#include "core/base/text.h"
#include "core/engine/cuda.h"
#include "core/io/model_files.h"
#include "core/launch/activity.h"
#include "core/launch/kernel_file.h"
#include "core/ptq/passes.h"
#include "core/recipe/blame.h"
#include "core/recipe/recipe_file.h"
#include "core/run/batching.h"
#include "core/run/distillation.h"
#include "core/run/inputs/data_set.h"
#include "core/run/inputs/weights_defaults.h"
#include "core/sources/repeated_batch.h"
#include "core/step/step_timing.h"

namespace qat {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kImageNetClasses = 1000;
constexpr double kLoaderSeconds = 2;
// For each synthetic step, since waits for images come in bursts.
constexpr int64_t kFedSteps = 4;

double loader_images_per_s(const Recipe& recipe, const Machine& machine, const ImageFolder& images,
                           int64_t batch_size) {
  batch_size = std::min(batch_size, images.size());
  const auto source = training_source(recipe, images, machine, SingleProcess(), batch_size);
  const Stopwatch watch;
  int64_t loaded = 0;
  for (int64_t epoch = 0; watch.seconds() < kLoaderSeconds; ++epoch) {
    source->start({.epoch = epoch});
    while (watch.seconds() < kLoaderSeconds && source->next()) {
      report_activity("timing the loader");
      loaded += batch_size;
      // A GPU reads each batch until then.
      if (machine.device.is_cuda()) cuda::wait_for_stream();
    }
  }
  return static_cast<double>(loaded) / watch.seconds();
}

std::unique_ptr<Teacher> random_teacher(const Recipe& recipe, const ModelCard& card,
                                        const Machine& machine) {
  if (recipe.distillation.share == 0) return nullptr;
  const Graph graph = blaming(recipe, "distillation.teacher", [&] {
    const std::optional<ModelOptions>& other = recipe.distillation.teacher;
    if (!other) return card.graph;
    return make_architecture(*other, {card.preprocessing, card.graph.classes()}).graph;
  });
  std::unique_ptr<Teacher> teacher = make_teacher(graph, card.preprocessing, machine);
  initialize_weights(teacher->model(), recipe.seed);
  return teacher;
}

// Not from getrusage, which would count the memory of the process that started this one.
double peak_rss_mb() { return static_cast<double>(process_status("self", "VmHWM")) * 1024 / 1e6; }

void print_text(const Json& result) {
  const auto images = result["images_per_step"].get<double>();
  for (const auto& [phase, milliseconds] : result["step_ms"].items()) {
    fmt::print("{:<14} {:9.2f} ms a step  {:8.1f} images/s\n", phase, milliseconds.get<double>(),
               1000 * images / milliseconds.get<double>());
  }
  double total = 0;
  for (const Json& milliseconds : result["qat_parts_ms"]) total += milliseconds.get<double>();
  fmt::print("where a qat step goes:\n");
  for (const auto& [part, milliseconds] : result["qat_parts_ms"].items()) {
    fmt::print("  {:<13}{:9.2f} ms {:6.1f}%\n", part, milliseconds.get<double>(),
               100 * milliseconds.get<double>() / total);
  }
  for (const auto& [key, label, unit] :
       {std::tuple("fed_images_per_s", "qat, on images", "images/s"),
        std::tuple("loader_images_per_s", "loader", "images/s a rank"),
        std::tuple("peak_rss_mb", "host memory", "MB at most"),
        std::tuple("peak_gpu_mb", "GPU memory", "MB at most")}) {
    if (result.contains(key))
      fmt::print("{:<14} {:9.0f} {}\n", label, result[key].get<double>(), unit);
  }
}

int benchmark(const BenchArguments& arguments, const Recipe& recipe, const Rank& rank) {
  const std::optional<ImageFolder> images = training_images_if_present(recipe);
  const ModelCard card = make_card(
      recipe, images ? images->class_names() : std::vector<std::string>(kImageNetClasses));
  const Machine machine =
      set_up_machine(recipe, card.placement, rank.device, rank.cores, rank.group);
  const Model model = make_model(card, rank.device);
  initialize_weights(model, recipe.seed);
  const int64_t batch_size = images_per_rank(recipe, rank.group.size());
  Stepper stepper(model, *machine.kernels, rank.group, step_options(recipe, machine));
  const std::unique_ptr<Teacher> teacher = random_teacher(recipe, card, machine);
  if (teacher) stepper.learn_from(*teacher);
  const int64_t default_steps = rank.device.is_cpu() ? 5 : 30;
  const int64_t steps = arguments.steps > 0 ? arguments.steps : default_steps;
  RepeatedBatch source(
      synthetic_input(batch_size, card.preprocessing.image_size, card.graph.classes(), rank.device),
      rank.device);
  const OptimizerOptions& optimizer = recipe.phases.back().optimizer;
  const std::vector<double> milliseconds = time_phases(stepper, source, optimizer, steps, [&] {
    passes::calibrate({.model = model,
                       .kernels = *machine.kernels,
                       .group = rank.group,
                       .options = stepper.options(),
                       .source = source,
                       .batch_statistics = true});
  });
  const std::vector<double> parts = time_parts(stepper, source, optimizer, steps);

  Json result = {{"machine", describe(machine)},
                 {"ranks", rank.group.size()},
                 {"images_per_step", batch_size * rank.group.size()}};
  for (size_t i = 0; i < kPhaseKinds.size(); ++i) {
    result["step_ms"][name_of(kPhaseKinds[i])] = milliseconds[i];
  }
  for (size_t i = 0; i < parts.size(); ++i) result["qat_parts_ms"][kStepPartNames.at(i)] = parts[i];
  // A CPU's steps are slow enough for any loader.
  if (images && rank.device.is_cuda() && images->size() >= batch_size * rank.group.size()) {
    const auto real = training_source(recipe, *images, machine, rank.group, batch_size);
    result["fed_images_per_s"] = 1000 * result["images_per_step"].get<double>() /
                                 time_fed_steps(stepper, *real, optimizer, kFedSteps * steps);
  }
  if (images)
    result["loader_images_per_s"] = loader_images_per_s(recipe, machine, *images, batch_size);
  result["peak_rss_mb"] = peak_rss_mb();
  if (rank.device.is_cuda()) {
    result["peak_gpu_mb"] = static_cast<double>(cuda::peak_memory_bytes(rank.device)) / 1e6;
  }
  if (rank.group.rank() != 0) return 0;
  if (arguments.json) {
    fmt::print("{}\n", result.dump());
  } else {
    fmt::print("{}, {} x {} images, on {}\n", printable(card.architecture), rank.group.size(),
               batch_size, describe(machine));
    print_text(result);
  }
  return 0;
}

}  // namespace

int run_bench(const BenchArguments& arguments) {
  Recipe recipe = load_recipe(arguments.recipe, arguments.overrides);
  recipe.model.name.empty() ? take_defaults_from_weights(recipe) : take_defaults_from_onnx(recipe);
  return launch(arguments.launch, {.timeout_s = recipe.runtime.timeout_s},
                [&](const Rank& rank) { return benchmark(arguments, recipe, rank); });
}

}  // namespace qat
