#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "core/base/channels.h"
#include "data/image.h"

namespace qat {

enum class Interpolation : uint8_t { kBilinear, kBicubic };

// How validation fits an image to a box of `resize_size`, whose centre it then crops. As in
// timm: the image covers the box, is stretched to it, or lies within it, in the mean colour.
enum class CropMode : uint8_t { kCenter, kSquash, kBorder };

inline constexpr int64_t kMaxFullScale = UINT32_MAX;

// How an image becomes the model's input. Model files carry this.
struct Preprocessing {
  ImageSize image_size = square(224);
  ImageSize resize_size = square(256);
  Interpolation interpolation = Interpolation::kBilinear;
  // Of values in 0..1, in the order of `channels`. For grey, the three are equal.
  std::array<double, 3> mean = {0.485, 0.456, 0.406};
  std::array<double, 3> stddev = {0.229, 0.224, 0.225};
  bool exif_rotation = true;
  int64_t full_scale = 0;  // The value that is white in images of over 8 bits. 0: not set.
  CropMode crop_mode = CropMode::kCenter;
  Channels channels = Channels::kRgb;

  [[nodiscard]] std::array<uint8_t, kImageChannels> mean_as_rgb() const;
  // With the mean and the deviation of the same colours.
  [[nodiscard]] Preprocessing in_channels(Channels other) const;
  // The resize_size that keeps the same share of an image at another image_size.
  [[nodiscard]] ImageSize resize_size_for(ImageSize other) const;

  bool operator==(const Preprocessing&) const = default;
};

// As a recipe has it: a side, or [height, width].
std::string size_text(ImageSize size);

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
