#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/dist/agreement.h"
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

// The images of one rank in one step, over all accumulated passes. Throws InputError if a global
// batch size does not divide.
int64_t images_per_rank(const Recipe& recipe, int ranks);

int64_t images_per_epoch(const Recipe& recipe, const ImageFolder& train);

// Throws InputError if `train` is too small for one step.
int64_t steps_per_epoch(const Recipe& recipe, const ImageFolder& train, int ranks);

// All that decides a run's result. A resume must find these as they were.
std::vector<Fact> result_facts(const Recipe& recipe,
                               const std::map<std::string, std::string>& digests);

}  // namespace qat
