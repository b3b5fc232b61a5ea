#pragma once

#include <vector>

#include "core/recipe/document.h"
#include "core/recipe/map_reader.h"
#include "core/recipe/recipe.h"

namespace qat::schema {

// Reads the `phases` of `root`, and fills in what each inherits. Throws InputError.
std::vector<Phase> read_phases(const Node& root, Origins& origins);

}  // namespace qat::schema
