#include "core/ops/dropout.h"

#include <ATen/ops/arange.h>

namespace qat {

at::Tensor dropout_mask(const at::Tensor& keys, int layer, int64_t features, double probability) {
  // A 32-bit integer hash, in int64 so that no product overflows.
  constexpr int64_t kLow32 = 0xffffffff;
  constexpr int64_t kMultiplier = 0x45d9f3b;
  const int64_t first = layer * features;
  const at::Tensor bits = keys.bitwise_and(kLow32).unsqueeze(1).add(
      at::arange(first, first + features, keys.options()), kMultiplier);
  for (int round = 0; round < 2; ++round) {
    bits.bitwise_and_(kLow32).bitwise_xor_(bits.bitwise_right_shift(16)).mul_(kMultiplier);
  }
  return bits.bitwise_and_(kLow32).ge(static_cast<int64_t>(probability * 0x1p32));
}

}  // namespace qat
