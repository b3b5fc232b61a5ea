#pragma once

#include <ATen/core/Tensor.h>

#include <array>

#include "core/base/channels.h"

namespace qat {

// Of values in 0..1, in the order of `channels`.
struct Normalization {
  std::array<double, 3> mean = {0, 0, 0};
  std::array<double, 3> stddev = {1, 1, 1};
  Channels channels = Channels::kRgb;
};

// From RGB, as uint8 NHWC. Grey is that of Pillow's convert("L").
at::Tensor in_channels(const at::Tensor& pixels, Channels channels);

// From RGB as uint8 to float, both NHWC, with the bits of torchvision's ToTensor and Normalize.
at::Tensor normalize_images(const at::Tensor& pixels, const Normalization& normalization);

}  // namespace qat
