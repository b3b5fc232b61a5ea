#pragma once

// What a recipe that lists no phases is laid over.

#include <string>
#include <string_view>
#include <vector>

#include "core/recipe/document.h"
#include "core/recipe/recipe.h"

namespace qat {

// In Recipe::origins.
inline constexpr const char* kDefaultTrainingOrigin = "the default training";

// How the default training quantizes.
struct Quantizing {
  bool trains = true;  // After the passes.
  double rate = 1e-5;
  bool reconstructs = false;
};

// As YAML that begins with items of `phases`, so other phases can come before it.
std::string quantizing_phase(const Quantizing& choices);
// For a model that knows the classes. tests/bench/tune_defaults.py compares it with others.
std::string quantizing_only(const Quantizing& choices = {});

namespace schema {

bool lists_phases(const Node& root, const std::vector<std::string>& overrides);

// Lays `root` over `training`, unless it or one of `overrides` lists the phases.
Node with_default_training(Node root, const std::vector<std::string>& overrides,
                           std::string_view training);

}  // namespace schema

bool has_default_training(const Recipe& recipe);

}  // namespace qat
