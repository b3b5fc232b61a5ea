#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/constant_pad_nd.h>

namespace qat {

// Codes of four bits, two a byte. The first of each two is in the low half.
inline at::Tensor packed_in_pairs(const at::Tensor& codes) {
  const at::Tensor halves = codes.flatten().bitwise_and(0xF).to(at::kByte);
  const at::Tensor pairs = at::constant_pad_nd(halves, {0, codes.numel() % 2}).view({-1, 2});
  return pairs.select(1, 0).add(pairs.select(1, 1), 16).view(codes.scalar_type());
}

}  // namespace qat
