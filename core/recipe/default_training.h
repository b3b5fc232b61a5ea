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

// For a model that knows the classes. tests/bench/tune_defaults.py compares it with others.
inline constexpr std::string_view kQuantizingOnly = R"(phases:
  - kind: freeze_bn
    epochs: 1
    lr: 1.0e-5
    optimizer: {name: adam, weight_decay: 0}
    schedule: cosine
distillation: {share: 1}
quantization: {balance_rounding: true}
)";

namespace schema {

bool lists_phases(const Node& root, const std::vector<std::string>& overrides);

// Lays `root` over `training`, unless it or one of `overrides` lists the phases.
Node with_default_training(Node root, const std::vector<std::string>& overrides,
                           std::string_view training);

}  // namespace schema

bool has_default_training(const Recipe& recipe);

}  // namespace qat
