#include "data/codecs/opencv.h"

#include <opencv2/core/utility.hpp>
#include <opencv2/core/utils/logger.hpp>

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

}  // namespace

void set_up_opencv() {
  static LimitingAllocator allocator;
  [[maybe_unused]] static const bool done = [] {
    cv::Mat::setDefaultAllocator(&allocator);
    cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
    // The loader has a thread for each core already.
    cv::setNumThreads(0);
    return true;
  }();
}

cv::Mat as_mat(const ImageView& image) {
  return {static_cast<int>(image.extent.height), static_cast<int>(image.extent.width), CV_8UC3,
          const_cast<uint8_t*>(image.pixels), static_cast<size_t>(image.stride)};
}

}  // namespace qat
