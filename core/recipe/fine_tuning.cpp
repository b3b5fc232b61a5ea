#include "core/recipe/fine_tuning.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/recipe/default_training.h"

namespace qat {
namespace {

// docs/accuracy.md has the measurements behind these.
struct Regime {
  double rate;  // Of the weights' size, since Adam moves each by about the rate whatever that is.
  int64_t images_seen;
  bool freezes_norms;
  double label_smoothing;
  int64_t fewest_epochs = 3;
};
constexpr Regime kFamiliar = {8e-5, 4000, true, 0};
constexpr Regime kFewAndUnfamiliar = {8e-4, 6000, true, 0.1};
constexpr Regime kUnfamiliar = {2e-2, 12'000, false, 0.1};
// These two are not measured against others. A step of a transformer costs several of a CNN.
constexpr Regime kFamiliarToTransformer = {8e-5, 1000, true, 0, 1};
constexpr Regime kUnfamiliarToTransformer = {1e-3, 6000, true, 0.1};
constexpr int64_t kFewImages = 1000;

constexpr int kMostNarrowBits = 6;

constexpr int64_t kMostEpochs = 20;
constexpr int64_t kStepsAnEpoch = 8;
constexpr int64_t kSmallestBatch = 8;
constexpr int64_t kUsualBatch = 32;
constexpr int64_t kLargeBatch = 128;
constexpr int64_t kImagesForLargeBatch = 50'000;
constexpr int64_t kUnequalRatio = 2;

const Regime& regime_for(const DataFacts& facts, int64_t images) {
  if (facts.is_for_transformer)
    return facts.are_familiar ? kFamiliarToTransformer : kUnfamiliarToTransformer;
  if (facts.are_familiar) return kFamiliar;
  return images < kFewImages ? kFewAndUnfamiliar : kUnfamiliar;
}

int64_t batch_for(int64_t images, int64_t ranks) {
  const auto fitting = static_cast<int64_t>(std::bit_floor<uint64_t>(images / kStepsAnEpoch));
  const int64_t batch = images >= kImagesForLargeBatch
                            ? kLargeBatch
                            : std::clamp(fitting, kSmallestBatch, kUsualBatch);
  const int64_t each = std::max<int64_t>((batch + ranks - 1) / ranks, kSmallestBatch / 2);
  return std::clamp<int64_t>(images / ranks, 1, each) * ranks;
}

// A transformer's weights start on their codes. Until one changes, nothing checks their drift,
// which at the usual rate ruins the float model of small weights, such as DINOv2's.
Quantizing quantizing_of(const DataFacts& facts) {
  constexpr double kRateOfWeightSize = 1.25e-4;
  Quantizing choices;
  const bool has_narrow_activations = facts.activation_bits <= kMostNarrowBits;
  const bool has_narrow_weights = facts.weight_bits <= kMostNarrowBits;
  // For weights alone, steps add little to compensated rounding, and a transformer's are slow.
  choices.trains = has_narrow_activations || !has_narrow_weights || !facts.is_for_transformer;
  choices.reconstructs = choices.trains && (has_narrow_activations || has_narrow_weights);
  if (facts.is_for_transformer)
    choices.rate = std::min(kRateOfWeightSize * facts.weight_size, choices.rate);
  return choices;
}

}  // namespace

std::string quantizing_for(const DataFacts& facts) {
  const int64_t images = std::reduce(facts.images_per_class.begin(), facts.images_per_class.end());
  std::string training = quantizing_only(quantizing_of(facts));
  if (images >= DataOptions().batch_size * facts.ranks) return training;
  return fmt::format("{}data: {{global_batch_size: {}}}\n", training,
                     batch_for(images, facts.ranks));
}

std::string fine_tuning_for(const DataFacts& facts) {
  std::vector<int64_t> counts = facts.images_per_class;
  std::erase(counts, 0);
  const int64_t images = std::reduce(counts.begin(), counts.end());
  const auto [fewest, most] = std::ranges::minmax(counts);
  const Regime& regime = regime_for(facts, images);
  // Squashing shows the model all of an image, wherever in it the class lies.
  return fmt::format(
      R"(data:
  crop_mode: squash
  resize_size: {size}
  crop_scale: [{crop}, 1]
  crop_ratio: {ratio}
  flip_probability: {flip}
  global_batch_size: {batch}
  cache_mb: 1000
training:
  fit_head: true
  freeze_bn: {frozen}
  sync_bn: {synchronized}
  label_smoothing: {smoothing}
  class_weights: {weights}
phases:
  - kind: float
    epochs: {epochs}
    lr: {lr:.0e}
    optimizer: {{name: adamw, weight_decay: 0.05, decay_norms_and_biases: false}}
    schedule: {{name: cosine, warmup_epochs: 0.5}}
{quantizing})",
      fmt::arg("size", size_text(facts.image_size)),
      fmt::arg("crop", facts.crops_keep_labels ? kMildCrop.crop_scale[0] : 1),
      fmt::arg("ratio", facts.crops_keep_labels ? "[0.75, 1.3333333333333333]" : "[1, 1]"),
      fmt::arg("flip", facts.mirrors_keep_labels ? 0.5 : 0),
      fmt::arg("batch", batch_for(images, facts.ranks)), fmt::arg("frozen", regime.freezes_norms),
      fmt::arg("synchronized", !regime.freezes_norms && facts.ranks > 1),
      fmt::arg("smoothing", regime.label_smoothing),
      fmt::arg("weights", most >= kUnequalRatio * fewest ? "balanced" : "none"),
      fmt::arg("epochs", std::clamp((regime.images_seen + images / 2) / images,
                                    regime.fewest_epochs, kMostEpochs)),
      fmt::arg("lr", regime.rate * facts.weight_size),
      fmt::arg("quantizing", quantizing_phase(quantizing_of(facts))));
}

}  // namespace qat
