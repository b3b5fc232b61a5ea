#include "core/run/storage/continuation.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/io/model_files.h"
#include "core/recipe/recipe_file.h"

namespace qat {
namespace {

// Nothing if the file is gone.
NamedTensors shared_float_model(const std::filesystem::path& name, const Checkpoint& checkpoint,
                                const Recipe& recipe, const RunFolder* folder, Group& group) {
  const bool is_here = folder != nullptr && std::filesystem::exists(folder->path() / name);
  const std::string bytes = group.broadcast(is_here ? read_file(folder->path() / name) : "");
  if (bytes.empty()) return {};
  const std::string source = recipe.output / name;
  return read_float_model(checkpoint.plan.card.graph, parse_safetensors(bytes, source).tensors,
                          source)
      .float_state();
}

void go_back_to_float(Checkpoint& checkpoint, const Recipe& recipe, const RunFolder* folder,
                      Group& group) {
  NamedTensors tensors = shared_float_model(kFloatFile, checkpoint, recipe, folder, group);
  if (tensors.empty()) {
    throw InputError(
        "{}: missing, and a longer float phase would go on from it. Put it back, or choose another "
        "--output",
        (recipe.output / kFloatFile).string());
  }
  tensors.merge(with_prefix("average.", tensors));
  tensors.merge(
      with_prefix(kBestPrefix, shared_float_model(std::filesystem::path(kBestFolder) / kFloatFile,
                                                  checkpoint, recipe, folder, group)));
  checkpoint.tensors = std::move(tensors);
  Progress& progress = checkpoint.progress;
  progress.calibrated = false;
  progress.pins = {};
  progress.quantized_steps = 0;
  progress.loss = {};
  progress.fallback_steps.clear();
  const auto keep_float = [](auto&... by_model) {
    (std::erase_if(by_model, [](const auto& named) { return named.first != "float"; }), ...);
  };
  keep_float(progress.last_scores, progress.best_scores, progress.best_steps, progress.passed_over,
             progress.losses);
}

// A complete run's checkpoint has no best model, so what harm would undo is the one it handed over.
void fall_back_on(const NamedTensors& handed, const std::string& stage, Checkpoint& checkpoint) {
  checkpoint.tensors.merge(with_prefix(kBestPrefix, handed));
  Progress& progress = checkpoint.progress;
  const bool is_best =
      progress.best_steps.contains(stage) && progress.best_steps.at(stage) == progress.steps;
  if (!is_best && !progress.passed_over.contains(stage))
    progress.fallback_steps[stage] = progress.steps;
}

}  // namespace

std::string reopen(Checkpoint& checkpoint, const Recipe& recipe, const RunFolder* folder,
                   Group& group) {
  const std::string source = recipe.output / kCheckpointFile;
  const std::vector<Phase> planned = parse_recipe(checkpoint.plan.recipe, source).phases;
  const auto [before, grown] = std::ranges::mismatch(
      planned, recipe.phases,
      [](const Phase& a, const Phase& b) { return a.epochs == b.epochs && a.steps == b.steps; });
  if (grown == recipe.phases.end()) return "";
  Progress& progress = checkpoint.progress;
  const int64_t index = before - planned.begin();
  const bool was_complete = progress.phase == std::ssize(planned);
  const bool is_float = grown->kind == PhaseKind::kFloat;
  if (is_float) {
    progress.blocks_done = 0;
    progress.widths = {};
  }
  if (is_float && progress.calibrated) {
    go_back_to_float(checkpoint, recipe, folder, group);
  } else if (was_complete) {
    const NamedTensors handed = deployed_model(checkpoint, source).state();
    if (is_float || progress.calibrated) {
      fall_back_on(handed, is_float ? "float" : "simulated", checkpoint);
    } else {
      // QAT starts from the float model that was handed over.
      for (const auto& [name, tensor] : handed)
        checkpoint.tensors[name] = checkpoint.tensors["average." + name] = tensor;
    }
  }
  if (is_float || progress.calibrated) progress.passed_over.erase(is_float ? "float" : "simulated");
  if (index < progress.phase) {
    progress.phase = index;
    progress.epochs_in_phase = before->epochs;
    progress.steps_in_phase = before->steps;
    progress.images_in_epoch = 0;
    progress.stale_epochs = 0;
  }
  return fmt::format("the recipe has grown, so this run goes on {} its {} phase",
                     before == planned.end() ? "to" : "in", name_of(grown->kind));
}

}  // namespace qat
