#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/io/model_card.h"
#include "core/recipe/recipe.h"
#include "data/index/hold_out.h"
#include "data/index/image_folder.h"

namespace qat {

// How the model's classes follow from data.classes.
struct ClassSelection {
  std::vector<std::string> listed;  // Empty without a class list.
  std::vector<int64_t> kept;        // Positions in the list. Empty if the model has all of it.
  std::string digest;
};

struct DataSet {
  ImageFolder train;
  ImageFolder validation;
  ClassSelection classes;
  std::vector<std::string> warnings;  // Of what the recipe lets pass.
  HeldOut held_out;                   // Empty if there is a validation split.
};

// Throws InputError, with the place in the recipe, for a folder or file that is missing or unfit.
// Without a validation split it holds out `earlier`, or if that is empty makes its own choice.
DataSet read_data_set(const Recipe& recipe, const HeldOut& earlier = {}, int threads = 1);

// A list that eval takes: one absolute path a line, with its class unless that is its folder.
std::string list_of(const ImageFolder& images);

// The images of a split that a model can be scored on.
ImageFolder index_for(const ModelCard& card, const Split& split);

std::optional<ImageFolder> training_images_if_present(const Recipe& recipe);

}  // namespace qat
