#pragma once

// Which images each rank sees, and in what order.

#include <cstdint>
#include <vector>

namespace qat {

struct PlannedImage {
  int64_t index = 0;  // In the ImageFolder.
  uint64_t key = 0;   // The source of all that is random about this use of the image.

  bool operator==(const PlannedImage&) const = default;
};

using BatchPlan = std::vector<std::vector<PlannedImage>>;

// One rank's part of an epoch.
struct TrainingShard {
  int64_t images = 0;
  int64_t images_per_epoch = 0;  // The epoch ends after this many. 0: after all.
  int64_t seed = 0;
  int64_t epoch = 0;           // May be negative, for a pass that is no training epoch.
  int64_t first_position = 0;  // How many images of the epoch all ranks together have used.
  int64_t batch_size = 0;      // Per rank and per step.
  int64_t max_batches = 0;     // 0: to the end of the epoch.
  int rank = 0;
  int world_size = 1;
  int64_t repeats = 1;  // How often a step of a training epoch holds each of its images.
};

// The order depends on the seed and the epoch alone. A step takes the next batch_size * world_size
// images of it, and rank r the r-th slice of those. A last, partial step is dropped. With repeats,
// a step takes as many times fewer, and goes round them until it is full.
BatchPlan plan_training(const TrainingShard& shard);

// Up to `most` of the indices below `images`, evenly spread, and so over the classes too.
std::vector<int64_t> spread_indices(int64_t images, int64_t most);

// Deals whole batches to the ranks in turn, so each image counts once and is in the same batch at
// any world size. Ranks may get different numbers of batches, or none.
BatchPlan plan_validation(int64_t images, int64_t batch_size, int rank, int world_size);

}  // namespace qat
