#pragma once

#include <string>

#include "core/base/error.h"
#include "core/recipe/recipe.h"

namespace qat {

// Runs `use`, and says in any InputError from it where `key` was set.
auto blaming(const Recipe& recipe, const std::string& key, const auto& use) {
  try {
    return use();
  } catch (const InputError& error) {
    const auto origin = recipe.origins.find(key);
    if (origin == recipe.origins.end()) throw InputError("{}: {}", key, error.what());
    throw InputError("{}: {}: {}", origin->second, key, error.what());
  }
}

}  // namespace qat
