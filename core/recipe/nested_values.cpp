#include "core/recipe/nested_values.h"

#include <fmt/ranges.h>

#include "core/recipe/map_reader.h"

namespace qat::schema {

Value map_of(const std::string& prefix, const std::function<Keys()>& keys) {
  std::vector<std::string_view> names;
  for (const Key& key : keys()) names.push_back(key.name);
  return {.allowed = fmt::format("a map with any of: {}", fmt::join(names, ", ")),
          .read =
              [prefix, keys](const Node& node) {
                Origins origins;
                read_map(node, prefix, keys(), origins);
                return true;
              },
          .write =
              [keys] {
                std::vector<std::string> entries;
                for (const Key& key : keys()) {
                  const std::string value = key.value.write();
                  if (!key.in_use || value == "null" || value == "{}") continue;
                  entries.push_back(fmt::format("{}: {}", key.name, value));
                }
                return fmt::format("{{{}}}", fmt::join(entries, ", "));
              }};
}

}  // namespace qat::schema
