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
  int64_t image_size = 0;
};

struct Architecture {
  Graph graph;
  Imported imported;
  std::string name;
};

std::string digest_of_model(const Graph& graph, const NamedTensors& weights);

// Throws InputError for an ONNX file that is missing or unfit. A head of `listed_classes` outputs
// is one that the caller will take some rows of.
Architecture make_architecture(const ModelOptions& options, int64_t classes, int64_t image_size,
                               int64_t listed_classes = 0);

struct RecipeModel {
  ModelCard card;
  Imported imported;
};

// The model that a recipe asks for, for these classes. Its errors give the place in the recipe.
RecipeModel make_recipe_model(const Recipe& recipe, std::vector<std::string> class_names,
                              int64_t listed_classes = 0);

ModelCard make_card(const Recipe& recipe, std::vector<std::string> class_names);

}  // namespace qat
