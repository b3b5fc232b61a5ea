#pragma once

// The config.json that timm or transformers puts beside a model's weights.

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/recipe/recipe.h"

namespace qat::hub {

// Whether a config would have nothing to add.
bool sets_all_preprocessing(const Recipe& recipe);

// The path of one of the model's files, if it has that.
using FindFile = std::function<std::optional<std::filesystem::path>(const std::string& name)>;

// Sets the architecture and the preprocessing keys that `recipe` leaves open, and returns any names
// of the classes. Throws InputError if a config is damaged, or is for a model whose weights would
// fit but give other results.
std::vector<std::string> apply_model_config(const FindFile& find, Recipe& recipe);

}  // namespace qat::hub
