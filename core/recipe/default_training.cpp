#include "core/recipe/default_training.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/recipe/extension.h"
#include "core/recipe/overrides.h"
#include "core/recipe/schema.h"

namespace qat {

std::string quantizing_phase(const Quantizing& choices) {
  constexpr std::string_view kEpoch = R"(  - kind: freeze_bn
    epochs: 1
    lr: {:.1e}
    optimizer: {{name: adam, weight_decay: 0}}
    schedule: cosine
distillation: {{share: 1}}
)";
  std::string text = choices.trains ? fmt::format(kEpoch, choices.rate) : "  - kind: ptq\n";
  text += "quantization:\n  compensate_rounding: true\n";
  if (choices.reconstructs) text += "  reconstruct: {steps: 240}\n";
  return text;
}

std::string quantizing_only(const Quantizing& choices) {
  return "phases:\n" + quantizing_phase(choices);
}

bool schema::lists_phases(const Node& root, const std::vector<std::string>& overrides) {
  return root.find(kPhasesKey) != nullptr || std::ranges::count(overrides, kPhasesKey, key_of) > 0;
}

schema::Node schema::with_default_training(Node root, const std::vector<std::string>& overrides,
                                           std::string_view training) {
  if (lists_phases(root, overrides)) return root;
  Node whole = parse_value(training, kDefaultTrainingOrigin);
  lay_over(whole, std::move(root));
  return whole;
}

bool has_default_training(const Recipe& recipe) {
  const auto origin = recipe.origins.find("phases");
  return origin != recipe.origins.end() && origin->second == kDefaultTrainingOrigin;
}

}  // namespace qat
