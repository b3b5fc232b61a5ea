#pragma once

// What the transformers library puts beside a model's weights. These throw nlohmann's exceptions
// for values of the wrong type.

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "core/recipe/recipe.h"

namespace qat::hub {

// The built-in model that computes what `config` describes. Empty if there is none.
std::string transformers_architecture(const nlohmann::json& config);

// Empty if the config has none, or only numbers them.
std::vector<std::string> transformers_class_names(const nlohmann::json& config);

// Sets the keys that `recipe` leaves open, from a preprocessor_config.json.
void apply_image_processor(const nlohmann::json& config, const std::string& source, Recipe& recipe);

}  // namespace qat::hub
