#pragma once

#include <string>
#include <vector>

#include "core/formats/model_card.h"
#include "core/recipe/recipe.h"

namespace qat {

// The model that a recipe asks for, for these classes.
ModelCard make_card(const Recipe& recipe, std::vector<std::string> class_names);

}  // namespace qat
