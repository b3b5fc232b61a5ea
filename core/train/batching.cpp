#include "core/train/batching.h"

#include <algorithm>
#include <cmath>

#include "core/recipe/blame.h"

namespace qat {

int64_t images_per_rank(const Recipe& recipe, int ranks) {
  const int64_t passes = recipe.training.accumulation;
  const int64_t global = recipe.data.global_batch_size;
  if (global == 0) return recipe.data.batch_size * passes;
  return blaming(recipe, "data.global_batch_size", [&] {
    if (global % (ranks * passes) != 0) {
      throw InputError(
          "{} does not divide among {} ranks x {} accumulated passes. Use a multiple of {}", global,
          ranks, passes, ranks * passes);
    }
    return global / ranks;
  });
}

int64_t images_per_epoch(const Recipe& recipe, const ImageFolder& train) {
  return std::max<int64_t>(
      std::llround(recipe.data.epoch_fraction * static_cast<double>(train.size())), 1);
}

int64_t steps_per_epoch(const Recipe& recipe, const ImageFolder& train, int ranks) {
  const int64_t images = images_per_rank(recipe, ranks) * ranks;
  const char* key =
      recipe.data.global_batch_size > 0 ? "data.global_batch_size" : "data.batch_size";
  return blaming(recipe, key, [&] {
    const int64_t available = images_per_epoch(recipe, train);
    if (images > available) {
      throw InputError(
          "a step takes {} images, and an epoch of {} has only {}. Use a smaller batch{}", images,
          training_split(recipe.data.root, recipe.data.layout).images.string(), available,
          available < train.size() ? " or a larger data.epoch_fraction" : "");
    }
    return available / images;
  });
}

}  // namespace qat
