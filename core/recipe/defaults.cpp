#include "core/recipe/defaults.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <stdexcept>

#include "core/recipe/blame.h"
#include "core/recipe/map_reader.h"

namespace qat {

void set_default(Recipe& recipe, const std::string& key, std::string_view value,
                 const std::string& origin) {
  if (recipe.origins.contains(key)) return;
  for (const schema::Section& section : schema::sections_of(recipe)) {
    for (const schema::Key& candidate : section.keys) {
      if (schema::dotted(section.name, candidate.name) != key) continue;
      schema::read_value(schema::parse_value(value, origin), std::string(section.name), candidate);
      recipe.origins[key] = origin;
      return;
    }
  }
  throw std::logic_error("no section has the key " + key);
}

void set_default_sizes(Recipe& recipe, const Preprocessing& model, const std::string& origin) {
  set_default(recipe, "data.image_size", size_text(model.image_size), origin);
  const ImageSize resized = model.resize_size_for(recipe.data.preprocessing.image_size);
  set_default(recipe, "data.resize_size", size_text(resized), origin);
}

void set_default_colours(Recipe& recipe, const Preprocessing& model, const std::string& origin) {
  set_default(recipe, "data.channels", name_of(model.channels), origin);
  const Preprocessing own = model.in_channels(recipe.data.preprocessing.channels);
  set_default(recipe, "data.mean", fmt::format("{}", own.mean), origin);
  set_default(recipe, "data.std", fmt::format("{}", own.stddev), origin);
}

void fill_in_usual_colours(Recipe& recipe) {
  Preprocessing& steps = recipe.data.preprocessing;
  const Preprocessing usual = Preprocessing().in_channels(steps.channels);
  if (!recipe.origins.contains("data.mean")) steps.mean = usual.mean;
  if (!recipe.origins.contains("data.std")) steps.stddev = usual.stddev;
}

void check_preprocessing(const Recipe& recipe) {
  const Preprocessing& steps = recipe.data.preprocessing;
  for (const auto& [key, values] :
       {std::pair("data.mean", steps.mean), {"data.std", steps.stddev}}) {
    if (steps.channels != Channels::kGrey || std::ranges::count(values, values[0]) == 3) continue;
    blaming(recipe, key, [] { throw InputError("grey images have one channel. Give one number"); });
  }
  if (steps.crop_mode == CropMode::kCenter || steps.image_size.is_square() ||
      !steps.resize_size.is_square()) {
    return;
  }
  blaming(recipe, "data.resize_size", [&] {
    throw InputError(
        "the input is {}, so one number does not say what to fit. Give [height, width]",
        size_text(steps.image_size));
  });
}

}  // namespace qat
