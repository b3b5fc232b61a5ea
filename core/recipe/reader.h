#pragma once

#include "core/recipe/document.h"
#include "core/recipe/recipe.h"

namespace qat::schema {

// Checks every key of `root`, a map, and fills in the defaults.
Recipe read_recipe(const Node& root);

}  // namespace qat::schema
