#include "core/run/evaluation/foreign_model.h"

#include <ATen/ops/zeros.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "core/backends/onnx/session.h"
#include "core/base/error.h"
#include "core/recipe/defaults.h"
#include "core/recipe/overrides.h"
#include "core/recipe/recipe_file.h"
#include "core/run/inputs/weights_defaults.h"

namespace qat {

Recipe with_overrides(const Preprocessing& preprocessing,
                      const std::vector<std::string>& overrides) {
  std::vector<std::string> keys(kKeysFromWeights.begin(), kKeysFromWeights.end());
  keys.insert(keys.end(), {"data.exif_rotation", "data.classes"});
  Recipe recipe = {.data = {.preprocessing = preprocessing}};
  for (const std::string& assignment : overrides | std::views::reverse) {
    const std::string key = schema::key_of(assignment);
    const size_t equals = assignment.find('=');
    if (equals == std::string::npos || std::ranges::count(keys, key) == 0) {
      throw InputError("--set {}: it must be KEY=VALUE, with one of: {}", assignment,
                       fmt::join(keys, ", "));
    }
    set_default(recipe, key, assignment.substr(equals + 1), "--set " + assignment);
  }
  return recipe;
}

SavedModel load_foreign(const std::filesystem::path& path,
                        const std::vector<std::string>& overrides, int threads) {
  Recipe recipe = with_overrides({}, overrides);
  Preprocessing& steps = recipe.data.preprocessing;
  fill_in_usual_colours(recipe);
  ForeignModel model = open_foreign_model(path, steps, threads);
  if (model.is_grey != (steps.channels == Channels::kGrey) &&
      recipe.origins.contains("data.channels")) {
    throw InputError("{}: it takes {} images. Leave out data.channels", path.string(),
                     model.is_grey ? "grey" : "colour");
  }
  if (model.is_grey) {
    steps.channels = Channels::kGrey;
    fill_in_usual_colours(recipe);
  }
  const bool is_fixed = model.image_size.area() > 0;
  if (is_fixed && !recipe.origins.contains("data.image_size")) steps.image_size = model.image_size;
  if (is_fixed && steps.image_size != model.image_size) {
    throw InputError("{}: it takes images of {} px. Leave out data.image_size", path.string(),
                     size_text(model.image_size));
  }
  if (!recipe.origins.contains("data.resize_size"))
    steps.resize_size = Preprocessing().resize_size_for(steps.image_size);
  check_preprocessing(recipe);

  SavedModel saved = {{.preprocessing = steps},
                      kForeignKind,
                      nullptr,
                      deployed_classifier(std::move(model.runner))};
  saved.outputs =
      saved
          .classifier(at::zeros(
              {1, steps.image_size.height, steps.image_size.width, kImageChannels}, at::kByte))
          .size(1);
  if (const std::filesystem::path& list = recipe.data.layout.classes; !list.empty()) {
    saved.card.class_names = read_class_list(list, CaseVariants::kKeep);
    if (std::ssize(saved.card.class_names) != saved.outputs) {
      throw InputError(
          "{}: it lists {} classes, and {} has {} outputs. List a class for each output",
          list.string(), saved.card.class_names.size(), path.string(), saved.outputs);
    }
  }
  std::vector<std::string> assumed;
  for (const RecipeSetting& setting : settings_of(recipe)) {
    const std::string& key = setting.key;
    const bool is_known = recipe.origins.contains(key) || key == "data.full_scale" ||
                          (model.is_grey && key == "data.channels") ||
                          (is_fixed && key == "data.image_size") ||
                          (model.takes_pixels && (key == "data.mean" || key == "data.std"));
    if (!is_known && std::ranges::count(kKeysFromWeights, key) > 0)
      assumed.push_back(key + "=" + setting.value);
  }
  if (assumed.empty()) return saved;
  saved.note =
      fmt::format("{} does not say how its images are prepared. Unless --set says otherwise: {}",
                  path.string(), fmt::join(assumed, ", "));
  return saved;
}

}  // namespace qat
