// From what the user gave to a whole recipe, its inputs and a machine.
#pragma once

#include <exception>
#include <string>
#include <vector>

#include "core/recipe/recipe_file.h"
#include "core/run/inputs/inputs.h"
#include "core/run/machine.h"

namespace qat {

// What is known before the ranks start, and so before a default training is chosen.
struct GivenRecipe {
  RecipeText text;
  Recipe plain;
  Recipe for_new_run;  // With the defaults that its weights bring.
  // Why there is no such recipe. A resume needs no starting weights, and so goes on.
  std::exception_ptr failure;
};

struct Place {
  at::Device device;
  int cores;
  Group& group;
  int ranks;  // That will train. A dry run's group has fewer.
};

struct Preparation {
  Recipe given;  // Without what its weights or its plan add.
  Recipe recipe;
  Inputs inputs;
  Machine machine;
  std::string default_training;      // Empty if the recipe lists its phases.
  std::vector<std::string> choices;  // For the log.
};

// A collective. `resumed` is null for a new run. Throws InputError for bad input, and if the ranks
// or the checkpoint are of other runs.
Preparation prepare_run(const GivenRecipe& given, const Checkpoint* resumed, const Place& place);

}  // namespace qat
