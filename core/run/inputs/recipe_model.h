#pragma once

#include <string>
#include <vector>

#include "core/io/model_card.h"
#include "core/recipe/recipe.h"
#include "core/state/named_tensors.h"

namespace qat {

// What an ONNX file brings besides its graph. All is empty for a built-in model.
struct Imported {
  NamedTensors weights;  // With a head for the file's own classes.
  std::string digest;    // Of its layers and weights.
  ImageSize image_size;  // 0 where it is open.
};

struct Architecture {
  Graph graph;
  Imported imported;
  std::string name;
};

std::string digest_of_model(const Graph& graph, const NamedTensors& weights);

struct ModelRequest {
  Preprocessing preprocessing;
  int64_t classes = 0;
  int64_t listed_classes = 0;  // A head of so many outputs is one that the caller takes rows of.
  const Graph* earlier = nullptr;  // That of a checkpoint, whose layers the result is to match.
};

// Throws InputError for an ONNX file that is missing or unfit.
Architecture make_architecture(const ModelOptions& options, const ModelRequest& request);

struct RecipeModel {
  ModelCard card;
  Imported imported;
};

// The model that a recipe asks for, for these classes. Its errors give the place in the recipe.
RecipeModel make_recipe_model(const Recipe& recipe, std::vector<std::string> class_names,
                              int64_t listed_classes = 0, const Graph* earlier = nullptr);

ModelCard make_card(const Recipe& recipe, std::vector<std::string> class_names);

}  // namespace qat
