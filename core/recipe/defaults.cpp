#include "core/recipe/defaults.h"

#include <stdexcept>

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

}  // namespace qat
