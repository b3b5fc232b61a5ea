#include "core/run/hyperparameters.h"

#include <algorithm>
#include <array>

#include "core/base/text.h"
#include "core/recipe/recipe_file.h"

namespace qat {
namespace {

constexpr std::array kNumberKeys = {"seed",
                                    "distillation.share",
                                    "training.label_smoothing",
                                    "quantization.calibration_images",
                                    "quantization.reconstruct.steps",
                                    "phases.0.lr",
                                    "phases.0.optimizer.weight_decay"};
constexpr std::array kTextKeys = {"data.image_size", "quantization.target", "phases.0.kind",
                                  "phases.0.optimizer.name", "phases.0.schedule.name"};

}  // namespace

Hyperparameters hyperparameters_of(const Recipe& recipe, const ModelCard& card,
                                   const Batching& batching) {
  const std::vector<RecipeSetting> settings = settings_of(recipe);
  const auto value_of = [&](const char* key) {
    const auto found = std::ranges::find(settings, key, &RecipeSetting::key);
    return found == settings.end() ? "" : found->value;
  };
  const Target& target = target_of(recipe.quantization);
  const auto bits = [](const QuantizerOptions& asked, int64_t otherwise) {
    return static_cast<double>(asked.bits.value_or(otherwise));
  };
  Hyperparameters main = {
      {"model.name", card.architecture},
      {"data.global_batch_size", static_cast<double>(batching.images_per_step)},
      {"quantization.weights.bits", bits(recipe.quantization.weights, target.weights.bits)},
      {"quantization.activations.bits",
       bits(recipe.quantization.activations, target.activations.bits)}};
  for (const char* key : kNumberKeys) main[key] = to_number<double>(value_of(key)).value_or(0);
  for (const char* key : kTextKeys) main[key] = value_of(key);
  return main;
}

}  // namespace qat
