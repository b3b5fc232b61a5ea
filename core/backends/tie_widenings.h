#pragma once

#include <array>

namespace qat {

// The factors to try on a scale, in order, until no entry of a lookup table is near a tie. The
// first is 1, which does for nine tables in ten.
inline constexpr std::array<float, 24> kTieWidenings = [] {
  std::array<float, 24> factors = {};
  for (size_t n = 0; n < factors.size(); ++n) factors[n] = 1 + static_cast<float>(n * n) * 0x1p-18F;
  return factors;
}();

}  // namespace qat
