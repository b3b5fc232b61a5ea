#include "data/codecs/other_formats.h"

#include <algorithm>
#include <charconv>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include "data/codecs/codec.h"
#include "data/codecs/opencv.h"

namespace qat {
namespace {

// OpenCV reports some failures with an empty result, and throws for others.
cv::Mat decode(std::string_view bytes, int flags) {
  cv::Mat pixels;
  try {
    pixels = cv::imdecode(
        cv::Mat(1, static_cast<int>(bytes.size()), CV_8U, const_cast<char*>(bytes.data())), flags);
  } catch (const cv::Exception& error) {
    if (error.err.find("CV_IO_MAX_IMAGE") != std::string::npos) {
      throw DecodeError("its size is past the limit of {} pixels, or 2^20 a side", kMaxPixels);
    }
  }
  if (!pixels.empty()) return pixels;
  throw DecodeError("it is damaged, or not an image");
}

// The fourth word of a PGM's or PPM's header, which is the value of white. Empty for other files.
std::string_view maxval_in(std::string_view bytes) {
  constexpr std::string_view kSpaces = " \t\n\v\f\r";
  if (!bytes.starts_with('P') || bytes.find_first_of("2356", 1) != 1) return {};
  std::string_view word = bytes.substr(0, 2);
  for (int words = 1; words < 4 && !bytes.empty();) {
    bytes.remove_prefix(std::min(bytes.find_first_not_of(kSpaces, word.size()), bytes.size()));
    const bool is_comment = bytes.starts_with('#');
    word = bytes.substr(
        0, is_comment ? bytes.find_first_of("\n\r") : bytes.find_first_not_of("0123456789"));
    if (!is_comment) ++words;
  }
  return word;
}

// From BGR, with or without alpha.
void fill(const cv::Mat& pixels, int64_t maximum, Raster& raster) {
  raster.extent = {pixels.cols, pixels.rows};
  raster.channels = pixels.channels();
  raster.maximum = maximum;
  raster.samples.resize(pixels.total() * raster.channels);
  cv::Mat rgb;
  cv::cvtColor(pixels, rgb, pixels.channels() == 4 ? cv::COLOR_BGRA2RGBA : cv::COLOR_BGR2RGB);
  rgb.convertTo(cv::Mat(rgb.size(), CV_16UC(rgb.channels()), raster.samples.data()), CV_16U);
}

void fill(const cv::Mat& bgr, Image& image) {
  image.reset({.width = bgr.cols, .height = bgr.rows});
  cv::cvtColor(bgr, as_mat(image.view()), cv::COLOR_BGR2RGB);
}

}  // namespace

bool decode_with_opencv(std::string_view bytes, bool exif_rotation, Image& image, Raster& raster) {
  set_up_opencv();
  const int flags = cv::IMREAD_COLOR | (exif_rotation ? 0 : cv::IMREAD_IGNORE_ORIENTATION);
  const std::string_view word = maxval_in(bytes);
  uint16_t maxval = 0;
  std::from_chars(word.data(), word.data() + word.size(), maxval);
  if (maxval != 0 && maxval != UINT8_MAX) {
    // OpenCV scales some of these files and not others, but none that uses all of its bytes.
    const std::string unscaled = std::string(bytes).replace(word.data() - bytes.data(), word.size(),
                                                            maxval < UINT8_MAX ? "255" : "65535");
    fill(decode(unscaled, flags | cv::IMREAD_ANYDEPTH), maxval, raster);
    return true;
  }
  fill(decode(bytes, flags), image);
  if (!is_flat(image)) return false;
  const cv::Mat all = decode(bytes, cv::IMREAD_UNCHANGED);
  if (all.type() == CV_8UC4) fill(all, UINT8_MAX, raster);
  return all.type() == CV_8UC4;
}

}  // namespace qat
