#pragma once

#include <string>
#include <vector>

#include "core/recipe/document.h"
#include "core/recipe/recipe.h"

namespace qat {

// In Recipe::origins.
inline constexpr const char* kDefaultTrainingOrigin = "the default training";

namespace schema {

// Lays `root` over the default training, unless it or one of `overrides` lists the phases.
Node with_default_training(Node root, const std::vector<std::string>& overrides);

// The keys that the default training sets, as a recipe.
std::string_view default_training_yaml();

}  // namespace schema

bool has_default_training(const Recipe& recipe);

}  // namespace qat
