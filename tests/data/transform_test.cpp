#include "data/augment/transform.h"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "data/augment/crop_geometry.h"
#include "data/augment/exact_resize.h"
#include "data/augment/fast_resize.h"
#include "tests/data/image_files.h"
#include "tests/data/jpeg_files.h"
#include "tests/support/temporary_folder.h"

namespace qat {
namespace {

using testing::bytes_of;
using testing::make_image;
using Bytes = std::vector<uint8_t>;

ImageSize random_extent(Random& random, int64_t limit) {
  return {.width = 1 + random.below(limit), .height = 1 + random.below(limit)};
}

Image resized_exactly(const Image& source, ImageSize extent, Interpolation interpolation) {
  Image result(extent);
  exact_resize(source.view(), {extent, all_of(extent), interpolation}, result.row(0),
               result.row_bytes());
  return result;
}

Bytes red_of(const Bytes& pixels) {
  Bytes red;
  for (size_t at = 0; at < pixels.size(); at += kImageChannels) red.push_back(pixels[at]);
  return red;
}

Bytes transformed(const Image& image, const Preprocessing& preprocessing,
                  const std::optional<Augmentation>& augmentation = {}) {
  const testing::TemporaryFolder folder;
  testing::write_image(folder / "image.ppm", image);
  Bytes pixels(preprocessing.image_size.area() * kImageChannels, 99);
  Transform(preprocessing, augmentation).apply(folder / "image.ppm", Random(0), pixels.data());
  return pixels;
}

TEST_CASE("sizes and offsets are rounded as torchvision rounds them") {
  CHECK(scale_to_fit({500, 375}, square(256), CropMode::kCenter) == ImageSize{341, 256});
  CHECK(scale_to_fit({334, 500}, square(256), CropMode::kCenter) == ImageSize{256, 383});
  CHECK(centre_crop({341, 256}, square(224)) == CropBox{58, 16, 224, 224});
  CHECK(centre_crop({256, 383}, square(224)) == CropBox{16, 80, 224, 224});
  CHECK(centre_crop({5, 7}, square(8)) == CropBox{-1, 0, 8, 8});
}

TEST_CASE("a random crop lies inside any image") {
  Random random(2);
  for (int trial = 0; trial < 2000; ++trial) {
    const ImageSize image = random_extent(random, trial % 2 == 0 ? 4 : 500);
    const CropBox crop = random_crop(image, {}, random);
    CAPTURE(trial);
    REQUIRE((crop.left >= 0 && crop.width >= 1 && crop.left + crop.width <= image.width));
    REQUIRE((crop.top >= 0 && crop.height >= 1 && crop.top + crop.height <= image.height));
  }
}

TEST_CASE("random crops are uniform in area, in the ratio's logarithm and in position") {
  constexpr int kCrops = 4000;
  Random random(3);
  double area = 0;
  double log_ratio = 0;
  double centre = 0;
  for (int trial = 0; trial < kCrops; ++trial) {
    const CropBox crop =
        random_crop({1000, 1000}, {.crop_scale = {0.1, 0.3}, .crop_ratio = {0.5, 2}}, random);
    area += static_cast<double>(crop.width * crop.height) / 1e6;
    log_ratio += std::log(static_cast<double>(crop.width) / static_cast<double>(crop.height));
    centre += static_cast<double>(2 * (crop.left + crop.top) + crop.width + crop.height) / 4000;
  }
  // Each bound is about four standard errors.
  CHECK(std::abs(area / kCrops - 0.2) < 0.004);
  CHECK(std::abs(log_ratio / kCrops) < 0.026);
  CHECK(std::abs(centre / kCrops - 0.5) < 0.008);
}

TEST_CASE("where no random crop fits, the largest central one is taken") {
  Random random(4);
  CHECK(random_crop({3000, 30}, {}, random) == CropBox{1480, 0, 40, 30});
  CHECK(random_crop({30, 3000}, {}, random) == CropBox{0, 1480, 30, 40});
}

TEST_CASE("the exact resize gives the values that Pillow gives") {
  const Bytes values = {0, 255, 30, 200, 90, 10, 250};
  const Image row = make_image({7, 1}, [&](int64_t x, auto...) { return values[x]; });
  const Image column = make_image({1, 7}, [&](int64_t, int64_t y, int64_t) { return values[y]; });
  const auto [interpolation, expected] = GENERATE(table<Interpolation, Bytes>({
      {Interpolation::kBilinear, {116, 126, 113}},
      {Interpolation::kBilinear, {0, 140, 199, 41, 141, 162, 86, 30, 118, 250}},
      {Interpolation::kBicubic, {116, 121, 117}},
      {Interpolation::kBicubic, {0, 150, 223, 33, 145, 181, 85, 7, 117, 255}},
  }));
  const int64_t size = std::ssize(expected);
  CHECK(red_of(bytes_of(resized_exactly(row, {size, 1}, interpolation))) == expected);
  CHECK(red_of(bytes_of(resized_exactly(column, {1, size}, interpolation))) == expected);
}

TEST_CASE("resizing only a window gives that window of the whole") {
  const auto interpolation = GENERATE(Interpolation::kBilinear, Interpolation::kBicubic);
  Random random(5);
  for (int trial = 0; trial < 100; ++trial) {
    const Image source = testing::noise_image(random_extent(random, 40), random);
    const ImageSize extent = random_extent(random, 40);
    const CropBox window = random_crop(extent, {}, random);
    const Image whole = resized_exactly(source, extent, interpolation);
    Image part({window.width, window.height});
    exact_resize(source.view(), {extent, window, interpolation}, part.row(0), part.row_bytes());
    CAPTURE(trial);
    REQUIRE(bytes_of(part) == bytes_of(Image(whole.view().part(window))));
  }
}

TEST_CASE("the fast resize gives the bytes of the exact one, and writes no others") {
  const auto interpolation = GENERATE(Interpolation::kBilinear, Interpolation::kBicubic);
  Random random(6);
  for (int trial = 0; trial < 1000; ++trial) {
    const int64_t limit = trial % 4 == 0 ? 4 : 150;
    const Image image = testing::noise_image(random_extent(random, limit), random);
    const ImageView source = image.view().part(random_crop(image.extent(), {}, random));
    const ImageSize extent = random_extent(random, trial % 3 == 0 ? 8 : 70);
    const CropBox window = trial % 2 == 0 ? all_of(extent) : random_crop(extent, {}, random);
    const Resizing resizing = {extent, window, interpolation, random.below(2) == 0};
    const int64_t stride = window.width * kImageChannels + random.below(3);
    Bytes exact(stride * window.height, 99);
    Bytes fast = exact;
    Image scratch;
    exact_resize(source, resizing, exact.data(), stride);
    fast_resize(source, resizing, fast.data(), stride, scratch);
    CAPTURE(trial);
    REQUIRE(fast == exact);
  }
}

TEST_CASE("a JPEG shrinks in decoding only as far as leaves the resize a factor of two") {
  CHECK(reduction_for({0, 0, 2000, 895}, square(224)) == 1);
  CHECK(reduction_for({0, 0, 896, 896}, square(224)) == 2);
  CHECK(reduction_for({0, 0, 9000, 9000}, square(224)) == 8);
  CHECK(reduced_window({3, 1, 997, 1001}, 4) == CropBox{1, 0, 249, 251});
}

TEST_CASE("shrinking a JPEG in decoding changes its crops little, and the cache not at all") {
  const testing::TemporaryFolder folder;
  Random random(7);
  const Image waves = make_image({403, 301}, [&](int64_t x, int64_t y, int64_t channel) {
    const double phase = static_cast<double>(x + channel * y) / 40;
    return 100 + 80 * std::sin(phase) + random.uniform(0, 40);
  });
  testing::write_bytes(folder / "a.jpg", testing::encode_jpeg(waves, {}));
  testing::write_image(folder / "a.ppm", Image(ImageReader().read(folder / "a.jpg")));
  constexpr int64_t kSize = 16;
  ImageCache cache(10'000'000);
  const auto crop = [&](const char* name, int seed, ImageCache* through) {
    Bytes pixels(kSize * kSize * kImageChannels);
    Transform({.image_size = square(kSize)}, Augmentation(), through)
        .apply(folder / name, Random(seed), pixels.data());
    return pixels;
  };
  double error = 0;
  constexpr int kCrops = 50;
  for (int seed = 0; seed < kCrops; ++seed) {
    const Bytes reduced = crop("a.jpg", seed, nullptr);
    REQUIRE(crop("a.jpg", seed, &cache) == reduced);
    const Bytes full = crop("a.ppm", seed, nullptr);
    for (size_t at = 0; at < full.size(); ++at) error += std::abs(full[at] - reduced[at]);
  }
  const double mean_error = error / (kCrops * kSize * kSize * kImageChannels);
  // The crop's edges move by up to a quarter of a pixel of the result.
  CHECK((mean_error > 0 && mean_error < 3));
}

TEST_CASE("validation crops the centre, and pads a smaller image with black") {
  const Image image =
      make_image({4, 2}, [](int64_t x, int64_t y, int64_t) { return 10 * y + x + 1; });
  CHECK(red_of(transformed(image, {.image_size = square(2), .resize_size = square(2)})) ==
        Bytes{2, 3, 12, 13});
  CHECK(red_of(transformed(image, {.image_size = square(3), .resize_size = square(2)})) ==
        Bytes{1, 2, 3, 11, 12, 13, 0, 0, 0});
  CHECK(red_of(transformed(image, {.image_size = square(4), .resize_size = square(2)})) ==
        Bytes{0, 0, 0, 0, 1, 2, 3, 4, 11, 12, 13, 14, 0, 0, 0, 0});
}

TEST_CASE("a flip mirrors the pixels and keeps the order of their channels") {
  const Image image = make_image(
      {2, 2}, [](int64_t x, int64_t y, int64_t channel) { return 6 * y + 3 * x + channel; });
  Augmentation whole = {.crop_scale = {1, 1}, .crop_ratio = {1, 1}, .flip_probability = 0};
  CHECK(transformed(image, {.image_size = square(2)}, whole) == bytes_of(image));
  whole.flip_probability = 1;
  CHECK(transformed(image, {.image_size = square(2)}, whole) ==
        Bytes{3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8});
}

}  // namespace
}  // namespace qat
