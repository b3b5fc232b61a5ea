#include "data/codecs/decode.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <opencv2/imgcodecs.hpp>

#include "core/base/error.h"
#include "tests/data/image_files.h"
#include "tests/data/jpeg_files.h"
#include "tests/support/temporary_folder.h"

namespace qat {
namespace {

using Catch::Matchers::ContainsSubstring;
using namespace std::string_literals;

std::string encode(const std::string& format, const cv::Mat& pixels) {
  std::vector<uint8_t> bytes;
  REQUIRE(cv::imencode(format, pixels, bytes));
  return {bytes.begin(), bytes.end()};
}

Image decode_as_jpeg_file(std::string_view bytes) {
  const testing::TemporaryFolder folder;
  testing::write_bytes(folder / "photo.jpg", bytes);
  return Image(ImageReader().read(folder / "photo.jpg"));
}

TEST_CASE("an image is decoded by its content, to three channels in RGB order") {
  const auto pixels_of = [](std::string_view bytes) {
    return testing::bytes_of(decode_as_jpeg_file(bytes));
  };
  CHECK(pixels_of("P6\n1 1\n255\n\x01\x02\x03") == std::vector<uint8_t>{1, 2, 3});
  CHECK(pixels_of(encode(".png", cv::Mat(1, 1, CV_8UC1, cv::Scalar(7)))) ==
        std::vector<uint8_t>{7, 7, 7});
  CHECK(pixels_of(encode(".png", cv::Mat(1, 1, CV_8UC4, cv::Scalar(3, 2, 1, 128)))) ==
        std::vector<uint8_t>{1, 2, 3});
}

// With an APP1 segment whose only tag, 0x0112, is `orientation`.
std::string with_orientation(std::string jpeg, char orientation) {
  return jpeg.insert(2,
                     "\xff\xe1\0\x22"
                     "Exif\0\0MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"s +
                         orientation + std::string(6, '\0'));
}

TEST_CASE("a photograph is turned upright") {
  const std::string jpeg =
      with_orientation(encode(".jpg", cv::Mat(8, 16, CV_8UC3, cv::Scalar(0))), 6);
  REQUIRE(cv::imdecode(std::vector<uint8_t>(jpeg.begin(), jpeg.end()), cv::IMREAD_COLOR).cols == 8);
  CHECK(decode_as_jpeg_file(jpeg).extent() == ImageSize{8, 16});
}

TEST_CASE("any window of a turned JPEG is that part of the whole, at any reduction") {
  const testing::TemporaryFolder folder;
  Random random(12);
  const std::string jpeg = testing::encode_jpeg(testing::noise_image({83, 58}, random), {});
  ImageReader reader;
  for (char orientation = 1; orientation <= 8; ++orientation) {
    testing::write_bytes(folder / "photo.jpg", with_orientation(jpeg, orientation));
    const ImageHeader header = reader.open(folder / "photo.jpg");
    REQUIRE(header.reducible);
    for (const int reduction : {1, 2, 4, 8}) {
      const ImageSize extent = header.reduced(reduction);
      const Image whole(reader.decode(all_of(extent), reduction));
      REQUIRE(whole.extent() == extent);
      CropBox window = {.left = random.below(extent.width), .top = random.below(extent.height)};
      window.width = 1 + random.below(extent.width - window.left);
      window.height = 1 + random.below(extent.height - window.top);
      REQUIRE(testing::bytes_of(Image(reader.decode(window, reduction))) ==
              testing::bytes_of(Image(whole.view().part(window))));
    }
  }
}

TEST_CASE("a file that is no image is named") {
  for (const char* bytes : {"", "<html>404</html>", "P6\n99999 99999\n255\n"}) {
    CHECK_THROWS_AS(decode_as_jpeg_file(bytes), InputError);
    CHECK_THROWS_WITH(decode_as_jpeg_file(bytes), ContainsSubstring("photo.jpg: cannot decode"));
  }
}

TEST_CASE("half a file is bad, in any format") {
  cv::Mat noise(40, 40, CV_8UC3);
  cv::randu(noise, 0, 256);
  for (const char* format : {".jpg", ".png", ".webp", ".bmp", ".tiff", ".ppm"}) {
    const std::string bytes = encode(format, noise);
    CAPTURE(format);
    CHECK(decode_as_jpeg_file(bytes).extent() == ImageSize{40, 40});
    CHECK_THROWS_WITH(decode_as_jpeg_file(bytes.substr(0, bytes.size() / 2)),
                      ContainsSubstring("photo.jpg: cannot decode"));
  }
}

TEST_CASE("a header that is past the pixel limit is refused, in any format") {
  const cv::Mat small(8, 8, CV_8UC3, cv::Scalar(0));
  std::string jpeg = encode(".jpg", small);
  jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, "\x40\x01\x40\x00"s);
  std::string bmp = encode(".bmp", small);
  bmp.replace(18, 8, "\x00\x40\0\0\x01\x40\0\0"s);
  std::string png = encode(".png", small);
  png.replace(16, 17, "\0\0\x40\x00\0\0\x40\x01\x08\x02\0\0\0\xed\xf6\x54\x76"s);
  for (const std::string& bytes : {jpeg, bmp, png, "P6\n16384 16385\n255\n "s}) {
    CHECK_THROWS_WITH(decode_as_jpeg_file(bytes),
                      ContainsSubstring("16384 x 16385 pixels are past the limit of 268435456"));
  }
}

TEST_CASE("a YCCK file has the colours of the same inks in CMYK") {
  const Image inks = testing::make_image(
      {16, 16}, [](int64_t x, int64_t y, int64_t channel) { return 90 * channel + x + 2 * y; });
  for (const J_COLOR_SPACE space : {JCS_CMYK, JCS_YCCK}) {
    const Image image = decode_as_jpeg_file(testing::encode_jpeg(inks, {space, 100, 1, 1}));
    const uint8_t* stored = inks.row(0);
    for (int64_t at = 0; at < 16 * inks.row_bytes(); ++at) {
      const int black = 255 - stored[at - at % kImageChannels] / 2;
      REQUIRE(std::abs(image.row(0)[at] - stored[at] * black / 255) <= 3);
    }
  }
}

}  // namespace
}  // namespace qat
