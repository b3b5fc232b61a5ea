#include "core/state/normalization.h"

#include <ATen/ops/tensor.h>

namespace qat {

at::Tensor normalize_images(const at::Tensor& pixels, const Normalization& normalization) {
  // Divisors are tensors because a GPU divides by a number through its reciprocal.
  const auto constant = [&](at::ArrayRef<double> values) {
    return at::tensor(values, at::kDouble).to(pixels.device(), at::kFloat);
  };
  return pixels.to(at::kFloat)
      .div_(constant({255.0}))
      .sub_(constant(normalization.mean))
      .div_(constant(normalization.stddev));
}

}  // namespace qat
