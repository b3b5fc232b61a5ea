#include "core/recipe/default_training.h"

#include <algorithm>
#include <utility>

#include "core/recipe/extension.h"
#include "core/recipe/overrides.h"
#include "core/recipe/schema.h"

namespace qat {

// tests/bench/tune_defaults.py compares it with other candidates.
std::string_view schema::default_training_yaml() {
  return R"(phases:
  - kind: freeze_bn
    epochs: 1
    lr: 1.0e-5
    optimizer: {name: adam, weight_decay: 0}
    schedule: cosine
distillation: {share: 1}
quantization: {balance_rounding: true}
)";
}

schema::Node schema::with_default_training(Node root, const std::vector<std::string>& overrides) {
  if (root.find(kPhasesKey) != nullptr || std::ranges::count(overrides, kPhasesKey, key_of) > 0) {
    return root;
  }
  Node whole = parse_value(default_training_yaml(), kDefaultTrainingOrigin);
  lay_over(whole, std::move(root));
  return whole;
}

bool has_default_training(const Recipe& recipe) {
  const auto origin = recipe.origins.find("phases.0.kind");
  return origin != recipe.origins.end() && origin->second == kDefaultTrainingOrigin;
}

}  // namespace qat
