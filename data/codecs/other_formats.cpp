#include "data/codecs/other_formats.h"

#include <opencv2/core/utils/logger.hpp>
#include <opencv2/imgcodecs.hpp>

#include "data/codecs/codec.h"

namespace qat {
namespace {

// OpenCV does not tell an image's size before it decodes it, but it does ask for the memory.
class LimitingAllocator final : public cv::MatAllocator {
 public:
  cv::UMatData* allocate(int dimensions, const int* sizes, int type, void* data, size_t* step,
                         cv::AccessFlag access, cv::UMatUsageFlags usage) const override {
    if (dimensions == 2) check_pixel_limit({sizes[1], sizes[0]});
    return standard_.allocate(dimensions, sizes, type, data, step, access, usage);
  }
  bool allocate(cv::UMatData* data, cv::AccessFlag access,
                cv::UMatUsageFlags usage) const override {
    return standard_.allocate(data, access, usage);
  }
  void deallocate(cv::UMatData* data) const override { standard_.deallocate(data); }

 private:
  const cv::MatAllocator& standard_ = *cv::Mat::getStdAllocator();
};

void set_up_opencv() {
  static LimitingAllocator allocator;
  [[maybe_unused]] static const bool done = [] {
    cv::Mat::setDefaultAllocator(&allocator);
    cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
    return true;
  }();
}

// Empty if `bytes` are no image. OpenCV reports some failures that way, and throws for others.
cv::Mat decode_bgr(std::string_view bytes, bool exif_rotation) {
  try {
    return cv::imdecode(
        cv::Mat(1, static_cast<int>(bytes.size()), CV_8U, const_cast<char*>(bytes.data())),
        cv::IMREAD_COLOR | (exif_rotation ? 0 : cv::IMREAD_IGNORE_ORIENTATION));
  } catch (const cv::Exception& error) {
    if (error.err.find("CV_IO_MAX_IMAGE") == std::string::npos) return {};
    throw DecodeError("its size is past the limit of {} pixels, or 2^20 a side", kMaxPixels);
  }
}

}  // namespace

void decode_with_opencv(std::string_view bytes, bool exif_rotation, Image& image) {
  set_up_opencv();
  const cv::Mat bgr = decode_bgr(bytes, exif_rotation);
  if (bgr.empty()) throw DecodeError("it is damaged, or not an image");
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

}  // namespace qat
