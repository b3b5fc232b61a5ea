#pragma once

// Stands in for CUDA's header of this name.
// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier)

#include <c10/util/BFloat16.h>

using __nv_bfloat16 = c10::BFloat16;

struct __nv_bfloat162 {
  __nv_bfloat16 x, y;
};

inline __nv_bfloat162 __floats2bfloat162_rn(float low, float high) { return {low, high}; }

// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)
