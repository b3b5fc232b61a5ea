#include "core/train/recipe_model.h"

#include <ATen/ops/tensor.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "core/base/digest.h"
#include "core/dist/activity.h"
#include "core/formats/graph_json.h"
#include "core/formats/onnx_import/import.h"
#include "core/formats/safetensors.h"
#include "core/models/registry.h"
#include "core/recipe/blame.h"

namespace qat {
namespace {

Graph import_graph(const Recipe& recipe, int64_t classes, Imported& imported) {
  report_activity("importing the model");
  ImportedModel model =
      import_onnx(recipe.model.onnx, {recipe.data.preprocessing.image_size, classes});
  for (auto& [name, array] : model.weights) {
    imported.weights[name] = at::tensor(std::exchange(array.values, {})).view(array.shape);
  }
  imported.digest =
      Digest().add(graph_to_json(model.graph).dump()).add(digest_of(imported.weights)).hex();
  imported.image_size = model.exported_size;
  return std::move(model.graph);
}

}  // namespace

RecipeModel make_recipe_model(const Recipe& recipe, std::vector<std::string> class_names) {
  const ModelOptions& options = recipe.model;
  const ModelShape shape = {.classes = std::ssize(class_names),
                            .small_stem = options.stem == Stem::kSmall,
                            .width = options.width};
  RecipeModel model = {.card = {.architecture = is_utf8(options.name) ? options.name : "onnx",
                                .class_names = std::move(class_names),
                                .preprocessing = recipe.data.preprocessing,
                                .target = recipe.quantization.target,
                                .full_range_weights = recipe.quantization.full_range_weights}};
  model.card.graph =
      options.onnx.empty() ? build_model(options.name, shape) : blaming(recipe, "model.onnx", [&] {
        return import_graph(recipe, shape.classes, model.imported);
      });
  model.card.placement = place_quantizers(model.card.graph, recipe.quantization);
  return model;
}

ModelCard make_card(const Recipe& recipe, std::vector<std::string> class_names) {
  return make_recipe_model(recipe, std::move(class_names)).card;
}

}  // namespace qat
