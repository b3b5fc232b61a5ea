#pragma once

#include <array>
#include <cstdint>

namespace qat {

enum class Interpolation : uint8_t { kBilinear, kBicubic };

// How validation fits an image to a square of `resize_size`, whose centre it then crops. As in
// timm: the short side fits, both sides do, or the long one does and the mean colour is the rest.
enum class CropMode : uint8_t { kCenter, kSquash, kBorder };

inline constexpr int64_t kMaxFullScale = 65535;

// How an image becomes the model's input. Model files carry this.
struct Preprocessing {
  int64_t image_size = 224;
  int64_t resize_size = 256;
  Interpolation interpolation = Interpolation::kBilinear;
  std::array<double, 3> mean = {0.485, 0.456, 0.406};  // Of RGB values in 0..1.
  std::array<double, 3> stddev = {0.229, 0.224, 0.225};
  bool exif_rotation = true;
  int64_t full_scale = 0;  // The value that is white in images of over 8 bits. 0: not set.
  CropMode crop_mode = CropMode::kCenter;

  bool operator==(const Preprocessing&) const = default;
};

// What a deployed file takes: normalized NCHW floats, or NHWC pixels, which it normalizes itself.
enum class InputType : uint8_t { kFloat, kUint8 };

// torchvision's RandAugment and TrivialAugmentWide.
enum class AugmentPolicy : uint8_t { kNone, kRand, kTrivial };

inline constexpr int64_t kMaxMagnitude = 30;

// torchvision's RandomResizedCrop and RandomHorizontalFlip, and what may follow them.
struct Augmentation {
  std::array<double, 2> crop_scale = {0.08, 1.0};
  std::array<double, 2> crop_ratio = {3.0 / 4.0, 4.0 / 3.0};
  double flip_probability = 0.5;
  AugmentPolicy policy = AugmentPolicy::kNone;
  int64_t magnitude = 9;  // RandAugment's.
  double erase_probability = 0;
  // These are for whole batches, so a Transform passes over them.
  double mixup_alpha = 0;  // 0: off.
  double cutmix_alpha = 0;
  int64_t repeats = 1;  // How often a step holds each of its images.
};

// What becomes of a file that cannot be read or decoded.
enum class BadImages : uint8_t { kStop, kSkip };

}  // namespace qat
