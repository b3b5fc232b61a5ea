#include <string>
#include <vector>

#include "core/recipe/extension.h"
#include "core/recipe/overrides.h"
#include "core/recipe/reader.h"
#include "core/recipe/recipe_file.h"
#include "tests/fuzz/harness.h"

namespace {

// What comes before the next `separator`.
std::string_view take_part(std::string_view& rest, std::string_view separator) {
  const std::string_view part = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(rest.size(), part.size() + separator.size()));
  return part;
}

}  // namespace

// The input is a recipe, then optionally --base and the one that it extends, then any --set lines.
void qat::testing::fuzz(std::string_view bytes) {
  std::string_view base = take_part(bytes, "\n--set ");
  const std::string_view own = take_part(base, "\n--base\n");
  schema::Node root = schema::parse_extended(
      own, "r.yaml", [&](const std::filesystem::path&) { return std::string(base); });
  while (!bytes.empty()) schema::apply_override(root, std::string(take_part(bytes, "\n--set ")));
  const std::string written = to_yaml(schema::read_recipe(root));
  try {
    require(to_yaml(parse_recipe(written, "again.yaml")) == written, "a written recipe reads back");
  } catch (const InputError& error) {
    require(false, error.what());
  }
}
