#pragma once

#include <array>
#include <cstdint>

namespace qat {

enum class Interpolation : uint8_t { kBilinear, kBicubic };

// How an image becomes the model's input. Model files carry this.
struct Preprocessing {
  int64_t image_size = 224;
  int64_t resize_size = 256;  // Validation resizes the short side to this, then crops the centre.
  Interpolation interpolation = Interpolation::kBilinear;
  std::array<double, 3> mean = {0.485, 0.456, 0.406};  // Of RGB values in 0..1.
  std::array<double, 3> stddev = {0.229, 0.224, 0.225};
  bool exif_rotation = false;
};

// torchvision's RandomResizedCrop and RandomHorizontalFlip.
struct Augmentation {
  std::array<double, 2> crop_scale = {0.08, 1.0};
  std::array<double, 2> crop_ratio = {3.0 / 4.0, 4.0 / 3.0};
  double flip_probability = 0.5;
};

// What becomes of a file that cannot be read or decoded.
enum class BadImages : uint8_t { kStop, kSkip };

}  // namespace qat
