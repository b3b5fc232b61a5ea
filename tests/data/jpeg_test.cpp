#include "data/codecs/jpeg.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "data/augment/crop_geometry.h"
#include "data/codecs/codec.h"
#include "tests/data/image_files.h"
#include "tests/data/jpeg_files.h"

namespace qat {
namespace {

using Catch::Matchers::ContainsSubstring;
using testing::bytes_of;
using testing::encode_jpeg;
using testing::JpegOptions;

// From smooth to pure noise, for blocks that end at once and blocks that are full.
Image picture(Random& random, int64_t limit) {
  const int64_t noise = int64_t{1} << random.below(9);
  return testing::make_image(
      {1 + random.below(limit), 1 + random.below(limit)},
      [&](int64_t x, int64_t y, int64_t channel) { return x * channel + y + random.below(noise); });
}

JpegOptions random_options(Random& random) {
  constexpr std::array kSpaces = {JCS_YCbCr, JCS_YCbCr, JCS_GRAYSCALE, JCS_RGB, JCS_CMYK, JCS_YCCK};
  const int across = 1 << random.below(3);
  return {.space = kSpaces.at(random.below(kSpaces.size())),
          .quality = random.below(4) == 0 ? 100 : 1 + static_cast<int>(random.below(100)),
          .sampling_across = across,
          .sampling_down = across == 4 ? 1 : 1 + static_cast<int>(random.below(2)),
          .restart_interval = random.below(2) == 0 ? 0 : static_cast<int>(random.below(9)),
          .own_tables = random.below(2) == 0};
}

std::string verdict_on(std::string_view bytes, Image& image) {
  try {
    decode_jpeg(bytes, 1, image);
    return "sound";
  } catch (const DecodeError& error) {
    return error.what();
  }
}

TEST_CASE("a window of a JPEG is that window of libjpeg's whole image") {
  Random random(1);
  JpegWindowDecoder decoder;
  Image whole;
  Image scratch;
  for (int trial = 0; trial < 2000; ++trial) {
    const std::string bytes = encode_jpeg(picture(random, 100), random_options(random));
    const int reduction = random.below(2) == 0 ? 1 : 1 << random.below(4);
    decode_jpeg(bytes, reduction, whole);
    const CropBox window = random_crop(whole.extent(), {{0.001, 1}, {0.1, 10}}, random);
    const std::optional<ImageView> part = decoder.decode(bytes, reduction, window, scratch);
    CAPTURE(trial);
    REQUIRE(part);
    REQUIRE(bytes_of(Image(part.value_or(ImageView()))) ==
            bytes_of(Image(whole.view().part(window))));
  }
}

TEST_CASE("the window decoder accepts a damaged JPEG only if libjpeg does, with the same pixels") {
  Random random(2);
  JpegWindowDecoder decoder;
  Image whole;
  Image scratch;
  int accepted = 0;
  constexpr int kTrials = 3000;
  for (int trial = 0; trial < kTrials; ++trial) {
    const Image image = picture(random, 60);
    std::string bytes = encode_jpeg(image, random_options(random));
    // The frame's header stays, so that the window fits.
    const auto first = static_cast<int64_t>(bytes.find("\xff\xc4"));
    const int64_t at = first + random.below(std::ssize(bytes) - first);
    if (trial % 4 == 0) {
      bytes.erase(at, 1 + random.below(50));
    } else {
      bytes[at] = static_cast<char>(random.bits());
    }
    const CropBox window = random_crop(image.extent(), {}, random);
    const std::string verdict = verdict_on(bytes, whole);
    CAPTURE(trial, verdict);
    try {
      const std::optional<ImageView> part = decoder.decode(bytes, 1, window, scratch);
      if (!part) continue;
      ++accepted;
      REQUIRE(verdict == "sound");
      REQUIRE(bytes_of(Image(*part)) == bytes_of(Image(whole.view().part(window))));
    } catch (const DecodeError&) {
      REQUIRE(verdict != "sound");
    }
  }
  CHECK((accepted > kTrials / 20 && accepted < kTrials / 2));
}

TEST_CASE("a JPEG that is cut anywhere is bad") {
  Random random(3);
  const std::string bytes =
      encode_jpeg(testing::noise_image({24, 24}, random), {.progressive = GENERATE(false, true)});
  Image image;
  for (size_t size = 3; size < bytes.size(); ++size) {
    CAPTURE(size);
    REQUIRE_THAT(verdict_on(bytes.substr(0, size), image), ContainsSubstring("truncated"));
  }
}

TEST_CASE("padding and trailers are harmless, but data that is missing or left over is damage") {
  Random random(4);
  const std::string bytes = encode_jpeg(testing::noise_image({64, 64}, random), {});
  const size_t end = bytes.size() - 2;
  Image image;
  CHECK(verdict_on(bytes + "a video, as phones append", image) == "sound");
  CHECK(verdict_on(std::string(bytes).insert(end, "spare"), image) == "sound");
  CHECK(verdict_on(std::string(bytes).insert(end, 4000, '\0'), image) == "sound");
  CHECK(verdict_on(std::string(bytes).insert(bytes.find("\xff\xdb"), bytes, 1000, 40), image) ==
        "sound");
  CHECK_THAT(verdict_on(std::string(bytes).erase(1000, 500), image), ContainsSubstring("damaged"));
  CHECK_THAT(verdict_on(std::string(bytes).insert(1000, bytes, 1500, 500), image),
             ContainsSubstring("damaged"));
}

TEST_CASE("a JPEG with endless scans is refused") {
  Random random(5);
  std::string bytes = encode_jpeg(testing::noise_image({8, 8}, random), {.progressive = true});
  const size_t first = bytes.find("\xff\xda");
  const std::string scan = bytes.substr(first, bytes.find("\xff\xc4", first) - first);
  for (int copy = 0; copy < 500; ++copy) bytes.insert(first, scan);
  Image image;
  CHECK_THAT(verdict_on(bytes, image), ContainsSubstring("limit of 500"));
}

}  // namespace
}  // namespace qat
