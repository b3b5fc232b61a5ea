#pragma once

// How many images make a step and an epoch.

#include "core/recipe/recipe.h"
#include "core/run/storage/checkpoint.h"
#include "data/index/image_folder.h"

namespace qat {

// The images of one rank in one step, over all accumulated passes. Throws InputError if a global
// batch size does not divide.
int64_t images_per_rank(const Recipe& recipe, int ranks);

int64_t images_per_epoch(const Recipe& recipe, const ImageFolder& train);

struct Batching {
  int64_t images_per_step = 0;
  int64_t images_per_rank = 0;
  int64_t passes = 0;
  int64_t steps_per_epoch = 0;
};

inline int64_t steps_of(const Phase& phase, const Batching& batching) {
  return phase.steps + phase.epochs * batching.steps_per_epoch;
}

// As far as its schedule has come.
int64_t steps_done_in(const Phase& phase, const Progress& progress, const Batching& batching);

// A resumed run keeps its `earlier_images_per_step` on any number of ranks; a new one passes 0.
// Throws InputError if they do not divide among the ranks, or `train` is too small for one step.
Batching plan_batching(const Recipe& recipe, const ImageFolder& train, int ranks,
                       int64_t earlier_images_per_step = 0);

}  // namespace qat
