#include "core/recipe/reader.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/base/files.h"
#include "core/models/registry.h"
#include "core/recipe/default_training.h"
#include "core/recipe/defaults.h"
#include "core/recipe/extension.h"
#include "core/recipe/key_helpers.h"
#include "core/recipe/map_reader.h"
#include "core/recipe/overrides.h"
#include "core/recipe/phase_reader.h"
#include "core/recipe/quantization_keys.h"
#include "core/recipe/recipe_file.h"

namespace qat {
namespace schema {
namespace {

void require_architecture(const ModelOptions& model, const std::string& origin,
                          const char* section) {
  if (!model.name.empty() || !model.onnx.empty() || !model.weights.empty()) return;
  throw InputError(
      "{0}: {1}.name is missing. It must be one of: {2}. Or set {1}.onnx, or {1}.weights", origin,
      section, fmt::join(model_names(), ", "));
}

void check_model_keys(const ModelOptions& model, const std::string& origin, const char* section) {
  const ModelOptions usual;
  if (model.onnx.empty() || (model.stem == usual.stem && model.width == usual.width)) return;
  throw InputError("{0}: {1}.{2} is for built-in models, and {1}.onnx fixes the layers. Remove it",
                   origin, section, model.stem == usual.stem ? "width" : "stem");
}

void check_models(const Recipe& recipe, const Node& root) {
  const ModelOptions& model = recipe.model;
  const auto shape = recipe.origins.find(model.stem == Stem::kSmall ? "model.stem" : "model.width");
  if (shape != recipe.origins.end()) check_model_keys(model, shape->second, "model");
  if (const std::optional<ModelOptions>& teacher = recipe.distillation.teacher) {
    const std::string& origin = recipe.origins.at("distillation.teacher");
    require_architecture(*teacher, origin, "distillation.teacher");
    check_model_keys(*teacher, origin, "distillation.teacher");
  }
  if (has_default_training(recipe) && model.weights.empty() && model.onnx.empty()) {
    throw InputError(
        "{}: phases is missing, and the default training needs trained weights. Set model.weights, "
        "or list phases, as in [{{kind: float, epochs: 90}}, {{kind: qat, epochs: 1}}]",
        root.origin);
  }
  if (recipe.training.freeze_bn && model.weights.empty() && model.onnx.empty()) {
    throw InputError(
        "{}: training.freeze_bn keeps trained statistics, and there are none. Set model.weights, "
        "or remove it",
        recipe.origins.at("training.freeze_bn"));
  }
}

void fill_in_derived_defaults(Recipe& recipe) {
  Preprocessing& steps = recipe.data.preprocessing;
  if (!recipe.origins.contains("data.resize_size"))
    steps.resize_size = Preprocessing().resize_size_for(steps.image_size);
  fill_in_usual_colours(recipe);
  if (!recipe.model.onnx.empty()) recipe.model.name = recipe.model.onnx.stem();
  const ModelOptions& model = recipe.model;
  if (model.name.empty()) recipe.origins.erase("model.name");
  if (recipe.output.empty()) {
    recipe.output =
        "runs" / (model.name.empty() ? model.weights.stem() : std::filesystem::path(model.name));
  }
}

// Unlike a recipe on the command line, it cannot be a pipe, which might never end.
std::string read_base_file(const std::filesystem::path& path) {
  std::error_code error;
  if (std::filesystem::is_other(path, error)) {
    throw InputError("{}: this is not a plain file. Give a recipe", path.string());
  }
  return read_recipe_file(path);
}

}  // namespace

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
  const Node* model = root.find("model");
  require_architecture(recipe.model, (model == nullptr ? root : *model).origin, "model");
  const Node* data = root.find("data");
  require_data_paths(recipe.data, (data == nullptr ? root : *data).origin);
  recipe.phases = read_phases(root, recipe.origins);
  check_models(recipe, root);
  fill_in_derived_defaults(recipe);
  check_quantization(recipe);
  return recipe;
}

}  // namespace schema

// A file that is far too large, such as weights given by mistake, is not even read.
std::string read_recipe_file(const std::filesystem::path& path) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (!error) schema::require_recipe_size(size, path.string());
  return read_file(path, schema::kMaxRecipeBytes);
}

Recipe parse_recipe(const RecipeText& given, std::string_view default_training) {
  schema::Node root = schema::parse_extended(given.text, given.source_name, schema::read_base_file);
  const bool is_open = default_training.empty() && !schema::lists_phases(root, given.overrides);
  root = schema::with_default_training(
      std::move(root), given.overrides,
      default_training.empty() ? quantizing_only() : std::string(default_training));
  for (const std::string& assignment : given.overrides) {
    if (is_open && schema::key_of(assignment).starts_with("phases.")) continue;
    schema::apply_override(root, assignment);
  }
  return schema::read_recipe(root);
}

Recipe parse_recipe(std::string_view text, const std::string& source_name,
                    const std::vector<std::string>& overrides) {
  return parse_recipe({std::string(text), source_name, overrides}, quantizing_only());
}

Recipe load_recipe(const std::filesystem::path& path, const std::vector<std::string>& overrides) {
  return parse_recipe(read_recipe_file(path), path.string(), overrides);
}

}  // namespace qat
