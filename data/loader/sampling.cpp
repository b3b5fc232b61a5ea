#include "data/loader/sampling.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/base/error.h"
#include "core/base/random.h"

namespace qat {
namespace {

// An image's stream is its index, or for a repeat follows all indices, so none has this one.
constexpr uint64_t kOrderStream = UINT64_MAX;

void check_sharding(int64_t batch_size, int rank, int world_size) {
  if (batch_size < 1 || rank < 0 || rank >= world_size) {
    throw RunError("cannot plan batches of {} for rank {} of {}", batch_size, rank, world_size);
  }
}

// Fisher-Yates; std::shuffle differs between standard libraries.
std::vector<int64_t> permutation(int64_t count, Random random) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t last = count - 1; last > 0; --last) {
    std::swap(order[last], order[random.below(last + 1)]);
  }
  return order;
}

}  // namespace

BatchPlan plan_training(const TrainingShard& shard) {
  check_sharding(shard.batch_size, shard.rank, shard.world_size);
  const uint64_t epoch_key = derive_key(shard.seed, shard.epoch);
  const std::vector<int64_t> order =
      permutation(shard.images, Random(derive_key(epoch_key, kOrderStream)));

  const int64_t images_per_step = shard.batch_size * shard.world_size;
  const int64_t end = shard.images_per_epoch > 0 ? shard.images_per_epoch : shard.images;
  int64_t steps = std::max<int64_t>(end - shard.first_position, 0) / images_per_step;
  if (shard.max_batches > 0) steps = std::min(steps, shard.max_batches);

  const int64_t repeats = shard.epoch < 0 ? 1 : shard.repeats;
  const int64_t distinct = (images_per_step + repeats - 1) / repeats;

  BatchPlan plan(steps);
  int64_t first = shard.first_position + shard.rank * shard.batch_size;
  for (std::vector<PlannedImage>& batch : plan) {
    batch.reserve(shard.batch_size);
    for (int64_t position = first; position < first + shard.batch_size; ++position) {
      const int64_t in_step = position % images_per_step;
      const int64_t index = order.at(position / images_per_step * distinct + in_step % distinct);
      const int64_t stream = index + in_step / distinct * shard.images;
      batch.push_back({.index = index, .key = derive_key(epoch_key, stream)});
    }
    first += images_per_step;
  }
  return plan;
}

std::vector<int64_t> spread_indices(int64_t images, int64_t most) {
  std::vector<int64_t> indices(std::min(images, most));
  for (int64_t i = 0; i < std::ssize(indices); ++i) indices[i] = i * images / std::ssize(indices);
  return indices;
}

BatchPlan plan_validation(int64_t images, int64_t batch_size, int rank, int world_size) {
  check_sharding(batch_size, rank, world_size);
  BatchPlan plan;
  for (int64_t first = rank * batch_size; first < images; first += world_size * batch_size) {
    std::vector<PlannedImage>& batch = plan.emplace_back();
    for (int64_t index = first; index < std::min(first + batch_size, images); ++index) {
      batch.push_back({.index = index});
    }
  }
  return plan;
}

}  // namespace qat
