#include "core/run/inputs/weights_defaults.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/hub/pretrained.h"
#include "core/io/graph_json.h"
#include "core/io/onnx_import/import.h"
#include "core/io/weights_file.h"
#include "core/models/registry.h"
#include "core/recipe/blame.h"
#include "core/recipe/defaults.h"
#include "core/recipe/recipe_file.h"

namespace qat {
namespace {

void take_preprocessing(const ModelCard& card, Recipe& recipe) {
  Recipe theirs;
  theirs.data.preprocessing = card.preprocessing;
  set_default_sizes(recipe, card.preprocessing, weights_source(recipe.model));
  set_default_colours(recipe, card.preprocessing, weights_source(recipe.model));
  for (const RecipeSetting& setting : settings_of(theirs)) {
    if (std::ranges::count(kKeysFromWeights, setting.key) == 0) continue;
    set_default(recipe, setting.key, setting.value, weights_source(recipe.model));
  }
}

// `size` is 0 where the file leaves it open.
void take_fixed_size(Recipe& recipe, ImageSize size, const std::string& origin) {
  if (size.area() == 0) size = square(std::max(size.width, size.height));
  if (size.area() == 0 || recipe.origins.contains("data.image_size")) return;
  set_default_sizes(recipe, {size, Preprocessing().resize_size_for(size)}, origin);
}

// The other families were all trained on ImageNet's mean and deviation.
void require_known_colours(const Recipe& recipe) {
  const ModelOptions& model = recipe.model;
  if (model.weights.empty() || !model.onnx.empty() || !model.name.starts_with("vit_") ||
      model.name.ends_with("dinov2") ||
      (recipe.origins.contains("data.mean") && recipe.origins.contains("data.std"))) {
    return;
  }
  throw InputError(
      "{}: ViTs differ in how they normalize images, and these weights do not say. Set data.mean "
      "and "
      "data.std: both 0.5 for Google's and most of timm's, or else ImageNet's [0.485, 0.456, "
      "0.406] and [0.229, 0.224, 0.225]",
      model.weights.string());
}

}  // namespace

std::optional<ModelCard> own_card_of(const ModelOptions& options) {
  if (!options.weights.empty() || options.onnx.empty()) {
    std::optional<FileHeader> header = read_own_header(local_weights_file(options.weights));
    return header ? std::optional(std::move(header->card)) : std::nullopt;
  }
  const std::map<std::string, std::string> metadata = onnx_metadata(options.onnx);
  if (!is_own_file(metadata)) return std::nullopt;
  return parse_metadata(metadata, options.onnx).card;
}

const std::filesystem::path& weights_source(const ModelOptions& options) {
  return options.weights.empty() ? options.onnx : options.weights;
}

void take_defaults_from_weights(Recipe& recipe) {
  fetch_pretrained(recipe);
  const std::optional<ModelCard> card =
      blaming(recipe, recipe.model.weights.empty() ? "model.onnx" : "model.weights",
              [&] { return own_card_of(recipe.model); });
  if (card) {
    take_preprocessing(*card, recipe);
    if (!recipe.origins.contains("model.stem")) {
      recipe.model.stem =
          blaming(recipe, "model.width", [&] { return stem_of(*card, recipe.model); });
    }
  }
  blaming(recipe, "model.weights", [&] { require_known_colours(recipe); });
  recipe.model.norm_eps =
      blaming(recipe, "model.weights", [&] { return norm_eps_of(recipe.model); });
  take_defaults_from_onnx(recipe);
}

void take_defaults_from_onnx(Recipe& recipe) {
  const std::filesystem::path& onnx = recipe.model.onnx;
  if (onnx.empty()) return;
  blaming(recipe, "model.onnx", [&] {
    const auto [image, values] = describe_onnx_input(onnx);
    take_fixed_size(recipe, {image.width, image.height}, onnx);
    Preprocessing model = recipe.data.preprocessing;
    if (image.channels != 0 && image.channels != count_of(model.channels)) {
      model = model.in_channels(image.channels == 1 ? Channels::kGrey : Channels::kRgb);
    }
    if (values != InputValues::kUnknown) {
      model.mean.fill(0);
      model.stddev.fill(values == InputValues::kLevels ? 1.0 / UINT8_MAX : 1);
    }
    if (model != recipe.data.preprocessing) set_default_colours(recipe, model, onnx);
  });
}

double norm_eps_of(const ModelOptions& options) {
  if (options.norm_eps > 0 || !options.onnx.empty() || !has_layer_norms(options.name))
    return options.norm_eps;
  const std::optional<ModelCard> card = own_card_of(options);
  if (!card) return read_weights(local_weights_file(options.weights), options.prefix).norm_eps;
  for (NodeId id = card->graph.output(); id > 0; --id) {
    if (const auto* norm = std::get_if<op::LayerNorm>(&card->graph[id].op)) return norm->eps;
  }
  return 0;
}

Stem stem_of(const ModelCard& card, const ModelOptions& options) {
  if (!options.onnx.empty() || options.name.empty() || has_layer_norms(options.name))
    return options.stem;
  const Graph small = build_model(options.name, {card.graph.classes(), true, options.width});
  return graph_to_json(small) == graph_to_json(card.graph) ? Stem::kSmall : options.stem;
}

}  // namespace qat
