#include "data/loader/loader.h"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <set>
#include <thread>

#include "core/base/error.h"
#include "data/index/indexing.h"
#include "tests/data/image_files.h"
#include "tests/support/temporary_folder.h"

namespace qat {
namespace {

using Catch::Matchers::ContainsSubstring;

constexpr int64_t kImageCount = 40;
constexpr int64_t kImagesPerClass = 10;
constexpr int64_t kImageSide = 8;
constexpr int64_t kImageBytes = kImageSide * kImageSide * kImageChannels;

// Red is the image's index, whatever the crop. Green and blue are noise, which shows the crop.
ImageFolder write_data_set(const std::filesystem::path& root) {
  Random random(7);
  for (int64_t index = 0; index < kImageCount; ++index) {
    const ImageSize extent = {.width = 5 + random.below(30), .height = 5 + random.below(30)};
    testing::write_image(root / fmt::format("{}/{:02}.ppm", index / kImagesPerClass, index),
                         testing::make_image(extent, [&](int64_t, int64_t, int64_t channel) {
                           return channel == 0 ? index : random.below(256);
                         }));
  }
  return index_split({root});
}

struct DataSet {
  testing::TemporaryFolder folder;
  ImageFolder images = write_data_set(folder.path());
};

LoaderOptions options_for(int workers) {
  return {.preprocessing = {.image_size = square(kImageSide), .resize_size = square(kImageSide)},
          .augmentation = Augmentation(),
          .max_batch_size = 4,
          .workers = workers};
}

BatchPlan plan_of_epoch(int64_t epoch, int64_t batch_size = 4) {
  return plan_training({.images = kImageCount, .epoch = epoch, .batch_size = batch_size});
}

bool holds(const std::optional<Batch>& batch, const std::vector<PlannedImage>& samples) {
  if (!batch || batch->size != std::ssize(samples)) return false;
  for (int64_t at = 0; at < batch->size * kImageBytes; at += kImageChannels) {
    const int64_t index = samples[at / kImageBytes].index;
    if (batch->pixels[at] != index) return false;
    if (batch->labels[at / kImageBytes] != index / kImagesPerClass) return false;
  }
  return true;
}

struct Contents {
  std::vector<uint8_t> pixels;
  std::vector<int64_t> keys;
  std::vector<int64_t> labels;
};

Contents load_all(const ImageFolder& images, int workers, BatchPlan plan,
                  BadImages bad_images = BadImages::kStop) {
  LoaderOptions options = options_for(workers);
  options.bad_images = bad_images;
  Loader loader(images, options);
  loader.start(std::move(plan));
  Contents all;
  while (const std::optional<Batch> batch = loader.next()) {
    all.pixels.insert(all.pixels.end(), batch->pixels, batch->pixels + batch->size * kImageBytes);
    all.keys.insert(all.keys.end(), batch->keys, batch->keys + batch->size);
    all.labels.insert(all.labels.end(), batch->labels, batch->labels + batch->size);
  }
  return all;
}

TEST_CASE_METHOD(DataSet, "batches follow the plan, and outlast one more call of next") {
  LoaderOptions options = options_for(GENERATE(1, 3, 9));
  if (GENERATE(false, true)) options.augmentation.reset();
  Loader loader(images, options);
  CHECK_FALSE(loader.next());
  for (const BatchPlan& plan :
       {plan_of_epoch(0), BatchPlan(), plan_validation(kImageCount, 3, 0, 1)}) {
    loader.start(plan);
    std::optional<Batch> previous;
    for (size_t step = 0; step < plan.size(); ++step) {
      const std::optional<Batch> batch = loader.next();
      std::this_thread::yield();
      CHECK(holds(batch, plan[step]));
      if (step > 0) CHECK(holds(previous, plan[step - 1]));
      previous = batch;
    }
    CHECK_FALSE(loader.next());
    CHECK_FALSE(loader.next());
  }
}

TEST_CASE_METHOD(DataSet, "pixels and keys depend on the sample, not on workers or batches") {
  const Contents alone = load_all(images, 1, plan_of_epoch(0));
  const Contents shared = load_all(images, 5, plan_of_epoch(0, 2));
  CHECK(shared.pixels == alone.pixels);
  CHECK(shared.keys == alone.keys);
  CHECK(std::set(alone.keys.begin(), alone.keys.end()).size() == kImageCount);
  CHECK(load_all(images, 1, {{{.index = 0, .key = 1}}}).pixels !=
        load_all(images, 1, {{{.index = 0, .key = 2}}}).pixels);
}

TEST_CASE_METHOD(DataSet, "a plan can be abandoned anywhere, by start or by destruction") {
  Random random(8);
  for (int trial = 0; trial < 20; ++trial) {
    Loader loader(images, options_for(1 + static_cast<int>(random.below(6))));
    for (int epoch = 0; epoch < 5; ++epoch) {
      const BatchPlan plan = plan_of_epoch(epoch, 1 + random.below(4));
      loader.start(plan);
      const int64_t steps = random.below(7);
      for (int64_t step = 0; step < steps; ++step) REQUIRE(holds(loader.next(), plan[step]));
    }
  }
}

TEST_CASE_METHOD(DataSet, "a bad image fails its own batch and no other") {
  testing::write_bytes(images.path(9), "no image");
  std::filesystem::remove(images.path(10));
  Loader loader(images, options_for(3));
  const BatchPlan plan = plan_validation(kImageCount, 4, 0, 1);
  loader.start(plan);
  for (size_t step = 0; step < plan.size(); ++step) {
    if (step == 2) {
      CHECK_THROWS_WITH(loader.next(), ContainsSubstring("09.ppm: cannot decode"));
    } else {
      CHECK(holds(loader.next(), plan[step]));
    }
  }
}

TEST_CASE_METHOD(DataSet, "batches live in the caller's memory, all taken at construction") {
  std::set<const void*> blocks;
  LoaderOptions options = options_for(2);
  options.allocate = [&](size_t bytes) {
    const std::shared_ptr<void> block(std::malloc(bytes), std::free);
    blocks.insert(block.get());
    return block;
  };
  Loader loader(images, options);
  const std::set<const void*> at_construction = blocks;
  loader.start(plan_of_epoch(0));
  while (const std::optional<Batch> batch = loader.next()) {
    CHECK(blocks.contains(batch->pixels));
    CHECK(blocks.contains(batch->labels));
    CHECK(blocks.contains(batch->keys));
  }
  CHECK(blocks == at_construction);
}

TEST_CASE_METHOD(DataSet, "a batch that does not fit the buffers is refused") {
  Loader loader(images, options_for(1));
  CHECK_THROWS_AS(loader.start(plan_of_epoch(0, 5)), RunError);
}

TEST_CASE_METHOD(DataSet, "validation leaves out the images that it skips") {
  for (const int64_t index : {1, 2, 8, 9, 10, 11, 39}) testing::write_bytes(images.path(index));
  LoaderOptions options = options_for(3);
  options.augmentation.reset();
  options.bad_images = BadImages::kSkip;
  Loader loader(images, options);
  BatchPlan plan = plan_validation(kImageCount, 4, 0, 1);
  loader.start(plan);
  for (std::vector<PlannedImage>& batch : plan) {
    const size_t bad = std::erase_if(
        batch, [&](const PlannedImage& sample) { return is_empty(images.path(sample.index)); });
    CHECK(holds(loader.next(), batch));
    CHECK(loader.take_skipped().size() == bad);
  }
}

TEST_CASE_METHOD(DataSet, "a skipped training image has a stand-in that follows from its sample") {
  const Contents sound = load_all(images, 1, plan_of_epoch(0));
  for (int64_t index = 0; index < kImageCount; index += 2) testing::write_bytes(images.path(index));
  const Contents alone = load_all(images, 1, plan_of_epoch(0), BadImages::kSkip);
  const Contents shared = load_all(images, 5, plan_of_epoch(0, 2), BadImages::kSkip);
  CHECK(shared.pixels == alone.pixels);
  CHECK(alone.keys == sound.keys);
  for (int64_t at = 0; at < kImageCount; ++at) {
    const int planned = sound.pixels[at * kImageBytes];
    const int loaded = alone.pixels[at * kImageBytes];
    CHECK((planned % 2 == 1 ? loaded == planned : loaded % 2 == 1));
    CHECK(alone.labels[at] == loaded / kImagesPerClass);
  }

  std::filesystem::remove_all(folder.path());
  CHECK_THROWS_WITH(load_all(images, 2, plan_of_epoch(0), BadImages::kSkip),
                    ContainsSubstring("64 images in a row are bad"));
}

TEST_CASE_METHOD(DataSet, "the cache keeps images only within its budget") {
  const auto [budget, least, most] = GENERATE(table<int64_t, int64_t, int64_t>(
      {{1'000'000, kImageCount, kImageCount}, {15'000, 5, 20}, {300, 0, 0}}));
  LoaderOptions options = options_for(3);
  options.cache_bytes = budget;
  Loader loader(images, options);
  loader.start(plan_of_epoch(0));
  while (loader.next()) continue;

  std::filesystem::remove_all(folder.path());
  const BatchPlan plan = plan_of_epoch(1, 1);
  loader.start(plan);
  int64_t cached = 0;
  for (const std::vector<PlannedImage>& batch : plan) {
    try {
      cached += holds(loader.next(), batch) ? 1 : 0;
    } catch (const InputError&) {
      continue;
    }
  }
  CHECK((cached >= least && cached <= most));
}

}  // namespace
}  // namespace qat
