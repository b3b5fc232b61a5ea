#include "core/run/inputs/recipe_model.h"

#include <ATen/ops/tensor.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "core/backends/backend.h"
#include "core/base/digest.h"
#include "core/io/graph_json.h"
#include "core/io/onnx_import/import.h"
#include "core/io/safetensors.h"
#include "core/launch/activity.h"
#include "core/models/registry.h"
#include "core/recipe/blame.h"

namespace qat {

std::string digest_of_model(const Graph& graph, const NamedTensors& weights) {
  return Digest().add(graph_to_json(graph).dump()).add(digest_of(weights)).hex();
}

Architecture make_architecture(const ModelOptions& options, int64_t classes, int64_t image_size,
                               int64_t listed_classes) {
  if (options.onnx.empty()) {
    const bool small_stem = options.stem == Stem::kSmall;
    return {.graph = build_model(options.name, {classes, small_stem, options.width, image_size})};
  }
  report_activity("importing the model");
  ImportedModel model = import_onnx(
      options.onnx, {image_size, classes, listed_classes, options.head == HeadChoice::kNew});
  Imported imported = {.image_size = model.exported_size};
  for (auto& [name, array] : model.weights) {
    imported.weights[name] = at::tensor(std::exchange(array.values, {})).view(array.shape);
  }
  imported.digest = digest_of_model(model.graph, imported.weights);
  return {std::move(model.graph), std::move(imported)};
}

RecipeModel make_recipe_model(const Recipe& recipe, std::vector<std::string> class_names,
                              int64_t listed_classes) {
  const ModelOptions& options = recipe.model;
  auto [graph, imported] =
      blaming(recipe, options.onnx.empty() ? "model.width" : "model.onnx", [&] {
        return make_architecture(options, std::ssize(class_names),
                                 recipe.data.preprocessing.image_size, listed_classes);
      });
  ModelCard card = {.architecture = is_utf8(options.name) ? options.name : "onnx",
                    .class_names = std::move(class_names),
                    .preprocessing = recipe.data.preprocessing,
                    .target = recipe.quantization.target,
                    .full_range_weights = recipe.quantization.full_range_weights};
  card.placement = place_for_backend(graph, recipe.quantization);
  card.graph = std::move(graph);
  return {std::move(card), std::move(imported)};
}

ModelCard make_card(const Recipe& recipe, std::vector<std::string> class_names) {
  return make_recipe_model(recipe, std::move(class_names)).card;
}

}  // namespace qat
