#include "core/run/batching.h"

#include <algorithm>
#include <cmath>

#include "core/recipe/blame.h"

namespace qat {
namespace {

int64_t steps_per_epoch(const Recipe& recipe, const ImageFolder& train, int64_t images) {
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

// A pass stays within batch_size, which is known to fit in memory. With sync_bn the passes stay as
// they are, since batch norm's batch is then a pass of all ranks.
int64_t passes_to_keep(const Recipe& recipe, int64_t images_per_step, int ranks) {
  const int64_t images = images_per_step / ranks;
  int64_t passes = recipe.training.sync_bn ? recipe.training.accumulation : 1;
  if (images_per_step % (ranks * passes) != 0) {
    throw InputError(
        "{}: this run takes {} images a step, which do not divide among {} ranks. Resume it on a "
        "number of ranks that divides {}",
        recipe.output.string(), images_per_step, ranks, images_per_step / passes);
  }
  if (recipe.training.sync_bn) return passes;
  while (images % passes != 0 || images / passes > recipe.data.batch_size) ++passes;
  return passes;
}

}  // namespace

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

int64_t steps_done_in(const Phase& phase, const Progress& progress, const Batching& batching) {
  if (phase.steps > 0) return progress.steps_in_phase;
  return progress.epochs_in_phase * batching.steps_per_epoch +
         progress.images_in_epoch / batching.images_per_step;
}

Batching plan_batching(const Recipe& recipe, const ImageFolder& train, int ranks,
                       int64_t earlier_images_per_step) {
  Batching batching = {.images_per_step = images_per_rank(recipe, ranks) * ranks,
                       .passes = recipe.training.accumulation};
  if (earlier_images_per_step != 0 && earlier_images_per_step != batching.images_per_step) {
    batching.images_per_step = earlier_images_per_step;
    batching.passes = passes_to_keep(recipe, earlier_images_per_step, ranks);
  }
  batching.images_per_rank = batching.images_per_step / ranks;
  batching.steps_per_epoch = steps_per_epoch(recipe, train, batching.images_per_step);
  return batching;
}

}  // namespace qat
