#include "core/state/normalization.h"

#include <ATen/ops/tensor.h>

namespace qat {

at::Tensor in_channels(const at::Tensor& pixels, Channels channels) {
  if (channels == Channels::kRgb) return pixels;
  if (channels == Channels::kBgr) return pixels.flip(3);
  // ITU-R 601's luma, in 16-bit fixed point.
  const std::vector<at::Tensor> planes = pixels.to(at::kInt).split(1, 3);
  const at::Tensor luma = planes[0].mul(19595).add_(planes[1], 38470).add_(planes[2], 7471);
  return luma.add_(1 << 15).bitwise_right_shift_(16).to(at::kByte);
}

at::Tensor normalize_images(const at::Tensor& pixels, const Normalization& normalization) {
  // Divisors are tensors because a GPU divides by a number through its reciprocal.
  const auto constant = [&](at::ArrayRef<double> values) {
    return at::tensor(values, at::kDouble)
        .slice(0, 0, count_of(normalization.channels))
        .to(pixels.device(), at::kFloat);
  };
  return in_channels(pixels, normalization.channels)
      .to(at::kFloat)
      .div_(constant({255.0}))
      .sub_(constant(normalization.mean))
      .div_(constant(normalization.stddev));
}

}  // namespace qat
