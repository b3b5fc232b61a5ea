#pragma once

#include <vector>

#include "core/recipe/recipe.h"
#include "data/index/image_folder.h"

namespace qat {

// One for each class, with a mean of 1 over the training images. Empty if the recipe has none.
std::vector<double> class_weights_of(const Recipe& recipe, const ImageFolder& train);

}  // namespace qat
