#include <cmath>

#include "core/base/error.h"
#include "core/base/files.h"
#include "core/recipe/key_helpers.h"
#include "core/recipe/map_reader.h"
#include "core/recipe/overrides.h"
#include "core/recipe/phase_reader.h"
#include "core/recipe/quantization_keys.h"
#include "core/recipe/recipe_file.h"

namespace qat {
namespace schema {
namespace {

void fill_in_derived_defaults(Recipe& recipe) {
  if (!recipe.origins.contains("data.resize_size")) {
    constexpr Preprocessing kImageNet;
    Preprocessing& preprocessing = recipe.data.preprocessing;
    preprocessing.resize_size =
        std::llround(static_cast<double>(preprocessing.image_size * kImageNet.resize_size) /
                     kImageNet.image_size);
  }
  if (recipe.output.empty()) recipe.output = std::filesystem::path("runs") / recipe.model.name;
}

Recipe read_recipe(const Node& root) {
  Recipe recipe;
  const std::vector<Section> sections = sections_of(recipe);
  std::vector<std::string_view> nested = {kPhasesKey};
  for (const Section& section : sections) nested.push_back(section.name);
  // The top level comes first, so that a misspelt section is not reported as a missing one.
  read_map(root, "", top_level_keys(recipe), recipe.origins, nested);
  const Node absent = {.origin = root.origin};
  for (const Section& section : sections) {
    const Node* map = root.find(section.name);
    read_map(map == nullptr ? absent : *map, std::string(section.name), section.keys,
             recipe.origins);
  }
  const Node* data = root.find("data");
  require_data_paths(recipe.data, (data == nullptr ? root : *data).origin);
  recipe.phases = read_phases(root, recipe.origins);
  fill_in_derived_defaults(recipe);
  check_quantization(recipe);
  return recipe;
}

}  // namespace
}  // namespace schema

Recipe parse_recipe(std::string_view text, const std::string& source_name,
                    const std::vector<std::string>& overrides) {
  using schema::Node;
  Node root = schema::parse_document(text, source_name);
  if (root.kind != Node::Kind::kMap && root.kind != Node::Kind::kNull) {
    throw InputError("{}: the recipe is {}. It must be a map with model, data and phases",
                     root.origin, root.describe());
  }
  for (const std::string& assignment : overrides) schema::apply_override(root, assignment);
  return schema::read_recipe(root);
}

Recipe load_recipe(const std::filesystem::path& path, const std::vector<std::string>& overrides) {
  return parse_recipe(read_file(path), path.string(), overrides);
}

}  // namespace qat
