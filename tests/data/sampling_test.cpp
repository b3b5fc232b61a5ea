#include "data/loader/sampling.h"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <map>
#include <set>

#include "core/base/random.h"

namespace qat {
namespace {

// What all ranks together see, step by step.
std::vector<PlannedImage> joined_ranks(TrainingShard shard) {
  std::vector<BatchPlan> plans;
  for (shard.rank = 0; shard.rank < shard.world_size; ++shard.rank) {
    plans.push_back(plan_training(shard));
    REQUIRE(plans.back().size() == plans.front().size());
  }
  std::vector<PlannedImage> samples;
  for (size_t step = 0; step < plans.front().size(); ++step) {
    for (const BatchPlan& plan : plans) {
      REQUIRE(std::ssize(plan[step]) == shard.batch_size);
      samples.insert(samples.end(), plan[step].begin(), plan[step].end());
    }
  }
  return samples;
}

std::vector<PlannedImage> whole_epoch(int64_t images, int64_t seed, int64_t epoch) {
  return joined_ranks({.images = images, .seed = seed, .epoch = epoch, .batch_size = 1});
}

TEST_CASE("any sharding, resumed anywhere, reads whole steps of the same order") {
  Random random(1);
  for (int trial = 0; trial < 200; ++trial) {
    TrainingShard shard = {.images = random.below(200),
                           .seed = random.below(9),
                           .epoch = random.below(4) - 1,
                           .batch_size = 1 + random.below(8),
                           .max_batches = random.below(6),
                           .world_size = 1 + static_cast<int>(random.below(4))};
    shard.first_position = random.below(shard.images + 1);
    CAPTURE(trial);
    const int64_t per_step = shard.batch_size * shard.world_size;
    int64_t steps = (shard.images - shard.first_position) / per_step;
    if (shard.max_batches != 0) steps = std::min(steps, shard.max_batches);
    const std::vector<PlannedImage> order = whole_epoch(shard.images, shard.seed, shard.epoch);
    const auto first = order.begin() + shard.first_position;
    CHECK(joined_ranks(shard) == std::vector(first, first + steps * per_step));
  }
}

TEST_CASE("each seed and epoch has its own permutation and its own keys") {
  constexpr size_t kImages = 50;
  std::set<std::vector<int64_t>> orders;
  std::set<uint64_t> keys;
  for (const int64_t seed : {0, 1}) {
    for (const int64_t epoch : {-1, 0, 1}) {
      std::vector<int64_t> order;
      for (const PlannedImage& sample : whole_epoch(kImages, seed, epoch)) {
        order.push_back(sample.index);
        keys.insert(sample.key);
      }
      CHECK(std::set(order.begin(), order.end()).size() == kImages);
      CHECK(std::ranges::max(order) == kImages - 1);
      orders.insert(order);
    }
  }
  CHECK(orders.size() == 6);
  CHECK(keys.size() == 6 * kImages);
}

TEST_CASE("all orders are equally likely") {
  std::map<std::pair<int64_t, int64_t>, int> counts;
  for (int epoch = 0; epoch < 6000; ++epoch) {
    const BatchPlan plan = plan_training({.images = 3, .epoch = epoch, .batch_size = 3});
    ++counts[{plan[0][0].index, plan[0][1].index}];
  }
  CHECK(counts.size() == 6);
  // Four standard deviations.
  for (const auto& [order, count] : counts) CHECK(std::abs(count - 1000) < 116);
}

TEST_CASE("validation has the same batches at any world size") {
  const BatchPlan alone = plan_validation(10, 4, 0, 1);
  REQUIRE(alone == BatchPlan{{{0}, {1}, {2}, {3}}, {{4}, {5}, {6}, {7}}, {{8}, {9}}});
  CHECK(plan_validation(10, 4, 0, 2) == BatchPlan{alone[0], alone[2]});
  CHECK(plan_validation(10, 4, 1, 2) == BatchPlan{alone[1]});
  CHECK(plan_validation(10, 4, 2, 4) == BatchPlan{alone[2]});
  CHECK(plan_validation(10, 4, 3, 4).empty());
}

TEST_CASE("a shortened epoch is the start of the whole one") {
  TrainingShard shard = {.images = 100, .first_position = 8, .batch_size = 4, .world_size = 2};
  BatchPlan whole = plan_training(shard);
  shard.images_per_epoch = 35;
  whole.resize(3);
  CHECK(plan_training(shard) == whole);
}

}  // namespace
}  // namespace qat
