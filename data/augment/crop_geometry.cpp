#include "data/augment/crop_geometry.h"

#include <algorithm>
#include <cmath>

namespace qat {
namespace {

constexpr int kCropAttempts = 10;

// Halves go to the even neighbour, as with Python's round().
int64_t round_to_even(double value) { return std::llrint(value); }

// The largest central window whose aspect ratio is allowed.
CropBox fallback_crop(ImageSize image, double min_ratio, double max_ratio) {
  const auto width = static_cast<double>(image.width);
  const auto height = static_cast<double>(image.height);
  ImageSize crop = image;
  if (width / height < min_ratio) {
    crop.height = std::max<int64_t>(round_to_even(width / min_ratio), 1);
  } else if (width / height > max_ratio) {
    crop.width = std::max<int64_t>(round_to_even(height * max_ratio), 1);
  }
  return {.left = (image.width - crop.width) / 2,
          .top = (image.height - crop.height) / 2,
          .width = crop.width,
          .height = crop.height};
}

int64_t centre_offset(int64_t length, int64_t size) {
  // An odd amount of padding leaves the spare pixel at the far end.
  if (length < size) return -((size - length) / 2);
  return round_to_even(static_cast<double>(length - size) / 2);
}

}  // namespace

CropBox random_crop(ImageSize image, const Augmentation& augmentation, Random& random,
                    ImageSize shape) {
  const auto [min_scale, max_scale] = augmentation.crop_scale;
  const double usual_ratio = static_cast<double>(shape.width) / static_cast<double>(shape.height);
  const double min_ratio = augmentation.crop_ratio[0] * usual_ratio;
  const double max_ratio = augmentation.crop_ratio[1] * usual_ratio;
  for (int attempt = 0; attempt < kCropAttempts; ++attempt) {
    const double area =
        static_cast<double>(image.width * image.height) * random.uniform(min_scale, max_scale);
    const double ratio = std::exp(random.uniform(std::log(min_ratio), std::log(max_ratio)));
    const int64_t width = round_to_even(std::sqrt(area * ratio));
    const int64_t height = round_to_even(std::sqrt(area / ratio));
    if (width < 1 || width > image.width || height < 1 || height > image.height) continue;
    const int64_t top = random.below(image.height - height + 1);
    const int64_t left = random.below(image.width - width + 1);
    return {.left = left, .top = top, .width = width, .height = height};
  }
  return fallback_crop(image, min_ratio, max_ratio);
}

ImageSize scale_to_fit(ImageSize image, ImageSize box, CropMode mode) {
  if (mode == CropMode::kSquash) return box;
  const bool is_wider = image.width * box.height > box.width * image.height;
  if (mode == CropMode::kCenter) {
    return is_wider ? ImageSize{box.height * image.width / image.height, box.height}
                    : ImageSize{box.width, box.width * image.height / image.width};
  }
  const double shrink = static_cast<double>(is_wider ? image.width : image.height) /
                        static_cast<double>(is_wider ? box.width : box.height);
  const auto scaled = [&](int64_t length) {
    return std::max<int64_t>(round_to_even(static_cast<double>(length) / shrink), 1);
  };
  return {scaled(image.width), scaled(image.height)};
}

CropBox centre_crop(ImageSize image, ImageSize size) {
  return {.left = centre_offset(image.width, size.width),
          .top = centre_offset(image.height, size.height),
          .width = size.width,
          .height = size.height};
}

int reduction_for(const CropBox& crop, ImageSize size) {
  const int64_t spare = std::min(crop.width / size.width, crop.height / size.height) / 2;
  int reduction = 8;
  while (reduction > 1 && reduction > spare) reduction /= 2;
  return reduction;
}

CropBox reduced_window(const CropBox& crop, int reduction) {
  const auto reduced = [&](int64_t edge) { return (edge + reduction / 2) / reduction; };
  return {.left = reduced(crop.left),
          .top = reduced(crop.top),
          .width = reduced(crop.left + crop.width) - reduced(crop.left),
          .height = reduced(crop.top + crop.height) - reduced(crop.top)};
}

}  // namespace qat
