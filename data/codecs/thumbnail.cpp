#include "data/codecs/thumbnail.h"

#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include "data/augment/crop_geometry.h"
#include "data/codecs/opencv.h"

namespace qat {

std::string thumbnail_of(const ImageView& image, int side) {
  constexpr int kQuality = 80;
  set_up_opencv();
  cv::Mat small;
  const ImageSize size = scale_to_fit(image.extent, square(side), CropMode::kBorder);
  cv::resize(as_mat(image), small, cv::Size_<int64_t>(size.width, size.height), 0, 0,
             cv::INTER_AREA);
  cv::cvtColor(small, small, cv::COLOR_RGB2BGR);
  std::vector<uint8_t> bytes;
  cv::imencode(".jpg", small, bytes, {cv::IMWRITE_JPEG_QUALITY, kQuality});
  return {bytes.begin(), bytes.end()};
}

}  // namespace qat
