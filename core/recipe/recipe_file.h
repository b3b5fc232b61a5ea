#pragma once

// Recipes to and from text.

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "core/recipe/recipe.h"

namespace qat {

// Each override is KEY=VALUE, with a dotted key and a YAML value; later ones win. Throws InputError
// with the place, the value and what is allowed. Does not check that the recipe's paths exist.
Recipe load_recipe(const std::filesystem::path& path,
                   const std::vector<std::string>& overrides = {});

// As load_recipe. Errors call the text `source_name`.
Recipe parse_recipe(std::string_view text, const std::string& source_name,
                    const std::vector<std::string>& overrides = {});

// A recipe as the user gave it, to be read again once its default training has been chosen.
struct RecipeText {
  std::string text;
  std::string source_name;
  std::vector<std::string> overrides;
};

std::string read_recipe_file(const std::filesystem::path& path);

// A recipe that lists no phases is laid over `default_training`. While that is empty, overrides of
// its phases wait, since it is not yet known which there are.
Recipe parse_recipe(const RecipeText& given, std::string_view default_training);

// With every default filled in. Parsing it gives the same recipe, apart from the origins.
std::string to_yaml(const Recipe& recipe);
// On one line, as an item of quantization.rules.
std::string to_yaml(const Rule& rule);

struct RecipeSetting {
  std::string key;  // Such as "phases.1.lr".
  std::string value;
  bool shapes_result = true;  // If not, a resume or another host may change it.

  bool operator==(const RecipeSetting&) const = default;
};

// The values in force, inherited ones included. Keys that have no effect are left out, such as
// `epochs` in a phase that has `steps`, so two recipes may list different keys.
std::vector<RecipeSetting> settings_of(const Recipe& recipe);

// The dotted keys of all sections and of the top level.
std::vector<std::string> recipe_keys();

// Markdown tables of all keys.
std::string recipe_reference();

}  // namespace qat
