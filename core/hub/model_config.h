#pragma once

// The config.json that timm puts beside a model's weights.

#include <string>
#include <string_view>

#include "core/recipe/recipe.h"

namespace qat::hub {

// Whether a config would have nothing to add.
bool sets_all_preprocessing(const Recipe& recipe);

// Sets the architecture and the preprocessing keys that `recipe` leaves open. Throws InputError,
// which names `source`, if the config is damaged or is for a model whose weights would fit but give
// other results.
void apply_model_config(std::string_view text, const std::string& source, Recipe& recipe);

}  // namespace qat::hub
