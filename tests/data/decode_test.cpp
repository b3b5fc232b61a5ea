#include "data/decode.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <opencv2/imgcodecs.hpp>

#include "core/base/error.h"
#include "tests/data/image_files.h"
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
  Image image;
  decode_image(folder / "photo.jpg", image);
  return image;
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

TEST_CASE("EXIF orientation is ignored") {
  // An APP1 segment whose only tag, 0x0112, asks for a quarter turn.
  const std::string quarter_turn =
      "\xff\xe1\0\x22"
      "Exif\0\0MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0"s;
  std::string jpeg = encode(".jpg", cv::Mat(8, 16, CV_8UC3, cv::Scalar(0)));
  jpeg.insert(2, quarter_turn);
  REQUIRE(cv::imdecode(std::vector<uint8_t>(jpeg.begin(), jpeg.end()), cv::IMREAD_COLOR).cols == 8);
  CHECK(decode_as_jpeg_file(jpeg).extent() == ImageSize{16, 8});
}

TEST_CASE("a file that is no image is named") {
  for (const char* bytes : {"", "<html>404</html>", "P6\n99999 99999\n255\n"}) {
    CHECK_THROWS_AS(decode_as_jpeg_file(bytes), InputError);
    CHECK_THROWS_WITH(decode_as_jpeg_file(bytes), ContainsSubstring("photo.jpg: cannot decode"));
  }
}

}  // namespace
}  // namespace qat
