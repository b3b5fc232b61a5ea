#include "core/run/storage/continuation.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/io/model_files.h"
#include "core/recipe/recipe_file.h"

namespace qat {
namespace {

void drop_tensors(Checkpoint& checkpoint, std::string_view prefix) {
  std::erase_if(checkpoint.tensors,
                [&](const auto& named) { return named.first.starts_with(prefix); });
}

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
  progress.quantized_steps = 0;
  progress.loss = {};
  const auto keep_float = [](auto&... by_model) {
    (std::erase_if(by_model, [](const auto& named) { return named.first != "float"; }), ...);
  };
  keep_float(progress.last_scores, progress.best_scores, progress.best_steps, progress.passed_over,
             progress.losses);
}

// A complete run keeps its best model only where that is not its last.
void recall_best(Checkpoint& checkpoint, const std::string& stage, const NamedTensors& handed) {
  const Progress& progress = checkpoint.progress;
  const auto step = progress.best_steps.find(stage);
  if (step != progress.best_steps.end() && step->second == progress.steps) {
    checkpoint.tensors.merge(with_prefix(kBestPrefix, handed));
  }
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
  if (is_float && progress.calibrated) {
    go_back_to_float(checkpoint, recipe, folder, group);
  } else if (was_complete) {
    const NamedTensors handed = deployed_model(checkpoint, source).state();
    if (is_float || progress.calibrated) {
      recall_best(checkpoint, is_float ? "float" : "simulated", handed);
    } else {
      // QAT starts from the float model that was handed over.
      drop_tensors(checkpoint, kBestPrefix);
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
