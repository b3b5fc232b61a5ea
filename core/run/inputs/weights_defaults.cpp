#include "core/run/inputs/weights_defaults.h"

#include <algorithm>
#include <cmath>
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
  if (recipe.origins.contains("data.image_size")) {
    theirs.data.preprocessing.resize_size =
        resize_size_for(recipe.data.preprocessing.image_size, card.preprocessing);
  }
  for (const RecipeSetting& setting : settings_of(theirs)) {
    if (std::ranges::count(kKeysFromWeights, setting.key) == 0) continue;
    set_default(recipe, setting.key, setting.value, weights_source(recipe.model));
  }
}

}  // namespace

int64_t resize_size_for(int64_t image_size, const Preprocessing& like) {
  return std::llround(static_cast<double>(image_size * like.resize_size) /
                      static_cast<double>(like.image_size));
}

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
  take_size_from_onnx(recipe);
}

void take_size_from_onnx(Recipe& recipe) {
  const std::filesystem::path& onnx = recipe.model.onnx;
  if (onnx.empty() || recipe.origins.contains("data.image_size")) return;
  blaming(recipe, "model.onnx", [&] {
    const auto [height, width] = fixed_input_size(onnx).value_or(std::array<int64_t, 2>());
    if (height != width && std::min(height, width) > 0) {
      throw InputError(
          "{}: it takes images of {} x {} px, and only square ones can be trained. Set "
          "data.image_size to the side that it should run at",
          onnx.string(), height, width);
    }
    const int64_t side = std::max(height, width);
    if (side == 0) return;
    set_default(recipe, "data.image_size", std::to_string(side), onnx);
    set_default(recipe, "data.resize_size", std::to_string(resize_size_for(side, {})), onnx);
  });
}

Stem stem_of(const ModelCard& card, const ModelOptions& options) {
  if (!options.onnx.empty() || options.name.empty()) return options.stem;
  const Graph small = build_model(options.name, {card.graph.classes(), true, options.width});
  return graph_to_json(small) == graph_to_json(card.graph) ? Stem::kSmall : options.stem;
}

}  // namespace qat
