#pragma once

#include <ATen/core/Tensor.h>

#include <array>

namespace qat {

// Of RGB values in 0..1.
struct Normalization {
  std::array<double, 3> mean = {0, 0, 0};
  std::array<double, 3> stddev = {1, 1, 1};
};

// From uint8 to float, both NHWC, with the same bits as torchvision's ToTensor and Normalize.
at::Tensor normalize_images(const at::Tensor& pixels, const Normalization& normalization);

}  // namespace qat
