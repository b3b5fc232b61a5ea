#pragma once

#include <string>
#include <string_view>

#include "core/recipe/recipe.h"

namespace qat {

// Sets a key of a section, such as "data.mean", to a value in YAML, unless it is set already.
// Throws InputError, which names `origin`, if the value is not allowed.
void set_default(Recipe& recipe, const std::string& key, std::string_view value,
                 const std::string& origin);

}  // namespace qat
