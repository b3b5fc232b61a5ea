#include "data/index/hold_out.h"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <numeric>

#include "tests/data/image_files.h"

namespace qat::testing {
namespace {

ImageFolder images_of(const std::vector<int64_t>& counts) {
  ImageFolder images("");
  std::vector<int64_t> labels;
  for (const int64_t count : counts) {
    for (int64_t i = 0; i < count; ++i)
      images.add(fmt::format("{}/{}.png", labels.size(), i), std::ssize(labels));
    labels.push_back(std::ssize(labels));
  }
  images.relabel(Names(counts.size()), labels);
  return images;
}

std::vector<int64_t> all_distinct(const ImageFolder& images) {
  std::vector<int64_t> originals(images.size());
  std::iota(originals.begin(), originals.end(), 0);
  return originals;
}

TEST_CASE("each class gives its share, and keeps an image to train on") {
  ImageFolder images = images_of({300, 12, 2, 1, 0, 25});
  const ImageFolder held = hold_out(images, choose_held_out(images, all_distinct(images), 0.1));
  CHECK(held.images_per_class() == std::vector<int64_t>{30, 1, 1, 0, 0, 3});
  CHECK(images.images_per_class() == std::vector<int64_t>{270, 11, 1, 1, 0, 22});
}

TEST_CASE("copies stay on one side, also across classes, and no class is emptied") {
  Random random(1);
  for (int trial = 0; trial < 200; ++trial) {
    const ImageFolder all =
        images_of({1 + random.below(30), 1 + random.below(30), 1 + random.below(4)});
    std::vector<int64_t> originals = all_distinct(all);
    for (int64_t index = 1; index < all.size(); ++index) {
      if (random.uniform() < 0.4) originals[index] = originals[random.below(index)];
    }
    ImageFolder train = all;
    const Names held =
        entries(hold_out(train, choose_held_out(all, originals, random.uniform(0.01, 0.99))), "");
    const Names names = entries(all, "");
    for (int64_t index = 0; index < all.size(); ++index) {
      CHECK(std::ranges::count(held, names[index]) ==
            std::ranges::count(held, names[originals[index]]));
    }
    CHECK(std::ranges::count(train.images_per_class(), 0) == 0);
    CHECK(train.size() + std::ssize(held) == all.size());
  }
}

TEST_CASE("more images leave most of the held-out ones in their place") {
  const ImageFolder fewer = images_of({200});
  const ImageFolder more = images_of({220});
  const HeldOut before = choose_held_out(fewer, all_distinct(fewer), 0.1);
  const HeldOut after = choose_held_out(more, all_distinct(more), 0.1);
  CHECK(std::ranges::count_if(
            before, [&](int64_t hash) { return std::ranges::binary_search(after, hash); }) >= 17);
}

}  // namespace
}  // namespace qat::testing
