#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/run/inputs/teacher_inputs.h"
#include "core/run/storage/checkpoint.h"
#include "core/state/initialization.h"
#include "data/index/image_folder.h"

namespace qat {

inline constexpr const char* kTrainingListName = "the training file list";
inline constexpr const char* kValidationListName = "the validation file list";

struct StartingWeights {
  NamedTensors tensors;
  HeadMatch head;
  ImageSize exported_size;  // Of the images that an ONNX file was exported for, if it says.
  std::vector<std::string> left_out;  // Tensors of the file that are no part of the model.
  NamedTensors fitted;                // What takes the place of a random head, if anything does.
};

// What a recipe's paths lead to.
struct Inputs {
  ImageFolder train;
  ImageFolder validation;
  ModelCard card;
  // None for a model from scratch, and on a resume that has lost them.
  std::optional<StartingWeights> start;
  // Of the file lists and the weights, by what they are.
  std::map<std::string, std::string> digests;
  std::optional<TeacherInputs> teacher;
  std::vector<std::string> warnings;
  HeldOut held_out;
};

// Throws InputError, with the place in the recipe, for a folder or file that is missing or unfit.
// With `resumed` the model is that checkpoint's, so the weights that it began with may be gone.
Inputs read_inputs(const Recipe& recipe, const Checkpoint* resumed = nullptr, int threads = 1);

// Whether the model has new outputs, which are not just old ones under other names.
bool has_new_classes(const Inputs& inputs);

// Gives `model` its starting weights, and returns a line that says where they came from.
std::string start_model(const Model& model, const Recipe& recipe, const Inputs& inputs);

}  // namespace qat
