#include "core/run/inputs/class_weights.h"

#include <algorithm>
#include <numeric>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/recipe/blame.h"

namespace qat {

std::vector<double> class_weights_of(const Recipe& recipe, const ImageFolder& train) {
  const ClassWeights& asked = recipe.training.class_weights;
  if (!asked.in_use()) return {};
  const std::vector<int64_t> counts = train.images_per_class();
  std::vector<double> weights = asked.listed;
  if (asked.balanced) {
    for (const int64_t count : counts)
      weights.push_back(1 / std::max(static_cast<double>(count), 1.0));
  }
  blaming(recipe, "training.class_weights", [&] {
    if (weights.size() == counts.size()) return;
    throw InputError(
        "it has {} weights, and there are {} classes ({}). Give one for each, in that order",
        weights.size(), counts.size(), first_few(train.class_names()));
  });
  const double total = std::inner_product(weights.begin(), weights.end(), counts.begin(), 0.0);
  for (double& weight : weights) weight *= static_cast<double>(train.size()) / total;
  return weights;
}

}  // namespace qat
