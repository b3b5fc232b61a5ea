#pragma once

// Tables whose rows have a `name`.

#include <fmt/ranges.h>

#include <string>
#include <string_view>
#include <vector>

#include "core/base/error.h"

namespace qat {

std::vector<std::string> names_in(const auto& table) {
  std::vector<std::string> names;
  names.reserve(table.size());
  for (const auto& row : table) names.emplace_back(row.name);
  return names;
}

const auto& row_named(const auto& table, std::string_view name, std::string_view noun) {
  for (const auto& row : table) {
    if (row.name == name) return row;
  }
  throw InputError("there is no {} '{}'. Use one of: {}", noun, name,
                   fmt::join(names_in(table), ", "));
}

}  // namespace qat
