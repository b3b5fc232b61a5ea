#pragma once

// Stands in for CUDA's header of this name.
// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier)

#include <c10/util/Half.h>

using __half = c10::Half;

struct __half2 {
  __half x, y;
};

inline __half2 __floats2half2_rn(float low, float high) { return {low, high}; }
inline __half __ushort_as_half(uint16_t bits) { return {bits, __half::from_bits()}; }
inline float __half2float(__half value) { return value; }

// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)
