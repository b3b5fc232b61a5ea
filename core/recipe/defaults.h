#pragma once

#include <string>
#include <string_view>

#include "core/recipe/recipe.h"

namespace qat {

// Sets a key of a section, such as "data.mean", to a value in YAML, unless it is set already.
// Throws InputError, which names `origin`, if the value is not allowed.
void set_default(Recipe& recipe, const std::string& key, std::string_view value,
                 const std::string& origin);

// Likewise for data.image_size, and then for a data.resize_size that keeps the same share.
void set_default_sizes(Recipe& recipe, const Preprocessing& model, const std::string& origin);

// Likewise for data.channels, and then for data.mean and data.std, in the recipe's own channels.
void set_default_colours(Recipe& recipe, const Preprocessing& model, const std::string& origin);

// Gives data.mean and data.std ImageNet's values for data.channels, unless they are set.
void fill_in_usual_colours(Recipe& recipe);

// Throws InputError, with the place in the recipe, for keys of the preprocessing that disagree.
void check_preprocessing(const Recipe& recipe);

}  // namespace qat
