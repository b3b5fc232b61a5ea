#include "data/transform.h"

#include <algorithm>
#include <cstring>

#include "data/crop_geometry.h"
#include "data/decode.h"
#include "data/exact_resize.h"
#include "data/fast_resize.h"

namespace qat {
namespace {

void copy_mirrored(const Image& image, uint8_t* pixels) {
  const auto [width, height] = image.extent();
  for (int64_t y = 0; y < height; ++y) {
    const uint8_t* row = image.row(y);
    for (int64_t x = width - 1; x >= 0; --x, pixels += kImageChannels) {
      std::memcpy(pixels, row + x * kImageChannels, kImageChannels);
    }
  }
}

}  // namespace

void Transform::apply(const std::filesystem::path& file, Random random, uint8_t* pixels) {
  decode_image(file, decoded_);
  if (augmentation_) {
    augment(*augmentation_, random, pixels);
  } else {
    resize_and_crop_centre(pixels);
  }
}

void Transform::augment(const Augmentation& augmentation, Random random, uint8_t* pixels) {
  const int64_t size = preprocessing_.image_size;
  decoded_.crop(random_crop(decoded_.extent(), augmentation, random));
  resized_.reset({.width = size, .height = size});
  fast_resize(decoded_, preprocessing_.interpolation, resized_);
  if (random.uniform() < augmentation.flip_probability) {
    copy_mirrored(resized_, pixels);
  } else {
    std::memcpy(pixels, resized_.row(0), size * resized_.row_bytes());
  }
}

void Transform::resize_and_crop_centre(uint8_t* pixels) {
  const int64_t size = preprocessing_.image_size;
  const ImageSize scaled = scale_short_side(decoded_.extent(), preprocessing_.resize_size);
  const CropBox crop = centre_crop(scaled, size);
  const CropBox visible = {.left = std::max<int64_t>(crop.left, 0),
                           .top = std::max<int64_t>(crop.top, 0),
                           .width = std::min(size, scaled.width),
                           .height = std::min(size, scaled.height)};
  exact_resize(decoded_, scaled, visible, preprocessing_.interpolation, resized_);

  // What juts out of the image is black.
  if (visible != crop) std::memset(pixels, 0, size * size * kImageChannels);
  for (int64_t y = 0; y < visible.height; ++y) {
    const int64_t first_pixel = (visible.top - crop.top + y) * size + (visible.left - crop.left);
    std::memcpy(pixels + first_pixel * kImageChannels, resized_.row(y), resized_.row_bytes());
  }
}

}  // namespace qat
