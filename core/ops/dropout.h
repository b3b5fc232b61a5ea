#pragma once

#include <ATen/core/Tensor.h>

namespace qat {

// images x features, true where a value stays. A row depends on its image's key and on `layer`
// alone, so it is the same on any rank and device, and needs no generator to save or capture.
at::Tensor dropout_mask(const at::Tensor& keys, int layer, int64_t features, double probability);

}  // namespace qat
