#pragma once

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <vector>

namespace qat {

// A layer's weights as matrices of a few rows each. The head of 21,000 classes is most of its
// model, and work on all of it at once would need several copies.
inline std::vector<at::Tensor> in_small_parts(const at::Tensor& weights) {
  constexpr int64_t kMostValues = 1 << 20;
  const at::Tensor rows = weights.flatten(1);
  return rows.split(std::max<int64_t>(kMostValues / rows.size(1), 1));
}

}  // namespace qat
