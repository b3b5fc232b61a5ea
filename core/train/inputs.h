#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/engine/initialization.h"
#include "core/train/recipe_model.h"
#include "data/image_folder.h"

namespace qat {

// A model to distil from. Its weights are a whole float_state().
struct TeacherInputs {
  Graph graph;
  NamedTensors weights;
};

// What a recipe's paths lead to.
struct Inputs {
  ImageFolder train;
  ImageFolder validation;
  ModelCard card;
  NamedTensors weights;       // Empty for a model from scratch.
  int64_t exported_size = 0;  // Of the images that an ONNX file was exported for, if it says.
  // Of the file lists and the weights, by what they are.
  std::map<std::string, std::string> digests;
  std::optional<TeacherInputs> teacher;
};

// Throws InputError, with the place in the recipe, for a folder or file that is missing or unfit.
Inputs read_inputs(const Recipe& recipe);

// Gives `model` its starting weights, and returns a line that says where they came from.
std::string start_model(const Model& model, const Recipe& recipe, const Inputs& inputs);

}  // namespace qat
