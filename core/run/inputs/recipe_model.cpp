#include "core/run/inputs/recipe_model.h"

#include <ATen/ops/tensor.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "core/backends/backend.h"
#include "core/base/digest.h"
#include "core/graph/head.h"
#include "core/graph/transformers.h"
#include "core/io/graph_json.h"
#include "core/io/onnx_import/import.h"
#include "core/io/safetensors.h"
#include "core/launch/activity.h"
#include "core/models/registry.h"
#include "core/recipe/blame.h"
#include "core/recipe/defaults.h"
#include "core/run/inputs/weights_defaults.h"
#include "data/index/spelling.h"

namespace qat {
namespace {

// The layers of a file of ours, with a head for so many classes.
Architecture architecture_of_weights(const ModelOptions& options, int64_t classes,
                                     const TensorShape& image) {
  const std::optional<ModelCard> card = own_card_of(options);
  if (!card) {
    throw InputError(
        "{}: these weights do not say which architecture they are for. Set its name, as in "
        "model.name: resnet18",
        options.weights.string());
  }
  if (options.stem != ModelOptions().stem || options.width != ModelOptions().width) {
    throw InputError("{}: this file fixes the layers. Remove the stem and the width",
                     options.weights.string());
  }
  Graph graph(image, card->graph.input());
  for (NodeId id = 1; id < card->graph.size(); ++id) {
    Node node = card->graph[id];
    if (Weights* weights = node.weights(); weights != nullptr && id == head_of(card->graph)) {
      weights->channels = classes;
      weights->init = WeightInit::kUniformFanIn;
    }
    graph.add(std::move(node));
  }
  return {.graph = std::move(graph), .name = card->architecture};
}

}  // namespace

std::string digest_of_model(const Graph& graph, const NamedTensors& weights) {
  Digest digest;
  digest.add(graph_to_json(graph).dump()).add(digest_of(weights));
  if (const op::Input& input = graph.input(); input.normalizes()) {
    digest.add(nlohmann::json{input.scales, input.shifts}.dump());
  }
  return digest.hex();
}

Architecture make_architecture(const ModelOptions& options, const ModelRequest& request) {
  const auto& [steps, classes, listed_classes, earlier] = request;
  const TensorShape image = input_shape(steps);
  if ((options.name.empty() || !options.onnx.empty()) &&
      (options.norm_eps > 0 || options.drop_path > 0)) {
    throw InputError(
        "{}: this file fixes the layers. Remove model.norm_eps and model.drop_path, or name a "
        "built-in model",
        (options.onnx.empty() ? options.weights : options.onnx).string());
  }
  if (options.onnx.empty() && options.name.empty())
    return architecture_of_weights(options, classes, image);
  if (options.onnx.empty()) {
    const bool small_stem = options.stem == Stem::kSmall;
    return {.graph = build_model(options.name, {classes, small_stem, options.width, image,
                                                options.norm_eps, options.drop_path}),
            .name = options.name};
  }
  report_activity("importing the model");
  // Weights that were trained with the file's normalization as a layer need that layer.
  const std::optional<ModelCard> own =
      options.weights.empty() ? std::nullopt : own_card_of(options);
  const Graph* trained = earlier == nullptr && own ? &own->graph : earlier;
  ImportedModel model =
      import_onnx(options.onnx, {image, classes, listed_classes, options.head == HeadChoice::kNew,
                                 trained == nullptr || trained->input().normalizes()});
  if (model.takes_bytes && (steps.mean != std::array<double, 3>{0, 0, 0} ||
                            steps.stddev != std::array<double, 3>{1, 1, 1})) {
    throw InputError("{}: it takes uint8 pixels as they are. Remove data.mean and data.std",
                     options.onnx.string());
  }
  Imported imported = {.image_size = {model.exported.width, model.exported.height}};
  for (auto& [name, array] : model.weights) {
    imported.weights[name] = at::tensor(std::exchange(array.values, {})).view(array.shape);
  }
  imported.digest = digest_of_model(model.graph, imported.weights);
  return {std::move(model.graph), std::move(imported),
          is_utf8(options.name) ? options.name : "onnx"};
}

RecipeModel make_recipe_model(const Recipe& recipe, std::vector<std::string> class_names,
                              int64_t listed_classes, const Graph* earlier) {
  check_preprocessing(recipe);
  const ModelOptions& options = recipe.model;
  const char* built_from = options.name.empty() ? "model.weights" : "model.width";
  auto [graph, imported, name] =
      blaming(recipe, options.onnx.empty() ? built_from : "model.onnx", [&] {
        return make_architecture(
            options, {recipe.data.preprocessing, std::ssize(class_names), listed_classes, earlier});
      });
  ModelCard card = {.architecture = std::move(name),
                    .class_names = std::move(class_names),
                    .preprocessing = recipe.data.preprocessing,
                    .target = recipe.quantization.target,
                    .full_range_weights = recipe.quantization.full_range_weights,
                    .input = recipe.exported.input,
                    .packs_weights = recipe.exported.pack_weights &&
                                     target_of(recipe.quantization).takes_packed_weights};
  card.graph = with_output_scales(std::move(graph));
  card.placement = place_for_backend(card.graph, recipe.quantization);
  return {std::move(card), std::move(imported)};
}

ModelCard make_card(const Recipe& recipe, std::vector<std::string> class_names) {
  return make_recipe_model(recipe, std::move(class_names)).card;
}

}  // namespace qat
