#pragma once

// How many images make a step and an epoch.

#include "core/recipe/recipe.h"
#include "data/image_folder.h"

namespace qat {

// The images of one rank in one step, over all accumulated passes. Throws InputError if a global
// batch size does not divide.
int64_t images_per_rank(const Recipe& recipe, int ranks);

int64_t images_per_epoch(const Recipe& recipe, const ImageFolder& train);

// Throws InputError if `train` is too small for one step.
int64_t steps_per_epoch(const Recipe& recipe, const ImageFolder& train, int ranks);

}  // namespace qat
