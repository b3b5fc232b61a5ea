#pragma once

#include <ATen/core/Tensor.h>

namespace qat {

struct Loss {
  at::Tensor sum;       // Over the batch.
  at::Tensor gradient;  // Of the sum, by the logits.
};

Loss cross_entropy(const at::Tensor& logits, const at::Tensor& labels, double label_smoothing);

}  // namespace qat
