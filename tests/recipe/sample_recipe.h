#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/base/error.h"
#include "core/recipe/recipe_file.h"

namespace qat::testing {

inline constexpr std::string_view kSampleRecipe = R"(model:
  name: mobilenet_v2
  weights: hf:Owner/Name
data:
  root: images
  batch_size: 16
phases:
  - {kind: float, epochs: 1, lr: 0.05}
  - kind: qat
    epochs: 4
    lr: 1.0e-4
    optimizer: adam
    schedule: {name: cosine, warmup_epochs: 0.5}
  - {kind: freeze_bn, steps: 7}
  - {kind: freeze_ranges, epochs: 5, lr: 1.0e-5}
seed: 3
)";

inline Recipe sample_recipe(const std::vector<std::string>& overrides = {}) {
  return parse_recipe(kSampleRecipe, "r.yaml", overrides);
}

inline std::string sample_text_with(std::string_view before, std::string_view after) {
  std::string text(kSampleRecipe);
  return text.replace(text.find(before), before.size(), after);
}

// The message of the InputError that parsing must throw.
inline std::string refusal(std::string_view text, const std::vector<std::string>& overrides = {}) {
  try {
    parse_recipe(text, "r.yaml", overrides);
  } catch (const InputError& error) {
    return error.what();
  }
  return "(accepted)";
}

}  // namespace qat::testing
