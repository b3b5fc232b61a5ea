#include "core/train/recipe_model.h"

#include <utility>

#include "core/models/registry.h"

namespace qat {

ModelCard make_card(const Recipe& recipe, std::vector<std::string> class_names) {
  const ModelShape shape = {.classes = std::ssize(class_names),
                            .small_stem = recipe.model.stem == Stem::kSmall,
                            .width = recipe.model.width};
  const Graph graph = build_model(recipe.model.name, shape);
  return {.architecture = recipe.model.name,
          .graph = graph,
          .class_names = std::move(class_names),
          .preprocessing = recipe.data.preprocessing,
          .target = recipe.quantization.target,
          .full_range_weights = recipe.quantization.full_range_weights,
          .placement = place_quantizers(graph, recipe.quantization)};
}

}  // namespace qat
