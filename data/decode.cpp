#include "data/decode.h"

#include <climits>
#include <opencv2/imgcodecs.hpp>
#include <string>

#include "core/base/error.h"
#include "core/base/files.h"

namespace qat {
namespace {

// Empty if `bytes` are no image. OpenCV reports some failures that way, and throws for others.
cv::Mat decode_bgr(std::string bytes) {
  if (bytes.empty() || bytes.size() > INT_MAX) return {};
  try {
    return cv::imdecode(cv::Mat(1, static_cast<int>(bytes.size()), CV_8U, bytes.data()),
                        cv::IMREAD_COLOR | cv::IMREAD_IGNORE_ORIENTATION);
  } catch (const cv::Exception&) {
    return {};
  }
}

}  // namespace

void decode_image(const std::filesystem::path& path, Image& image) {
  const cv::Mat bgr = decode_bgr(read_file(path));
  if (bgr.empty()) {
    throw InputError(
        "{}: cannot decode this file: it is damaged, or not an image. Replace or remove it",
        path.string());
  }
  image.reset({.width = bgr.cols, .height = bgr.rows});
  const int64_t row_bytes = image.row_bytes();
  for (int y = 0; y < bgr.rows; ++y) {
    const uint8_t* from = bgr.ptr(y);
    uint8_t* to = image.row(y);
    for (int64_t at = 0; at < row_bytes; at += kImageChannels) {
      to[at] = from[at + 2];
      to[at + 1] = from[at + 1];
      to[at + 2] = from[at];
    }
  }
}

std::string opencv_version() { return CV_VERSION; }

}  // namespace qat
