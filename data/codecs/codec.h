#pragma once

// What the decoders have in common.

#include <algorithm>
#include <cstdint>

#include "core/base/error.h"
#include "data/image.h"

namespace qat {

// 16,384 squared, which is more than a 200-megapixel camera takes.
inline constexpr int64_t kMaxPixels = int64_t{1} << 28U;

// Says what is wrong with a file's bytes, without naming the file.
class DecodeError : public InputError {
 public:
  using InputError::InputError;
};

inline void check_pixel_limit(ImageSize extent) {
  if (extent.width > kMaxPixels / std::max<int64_t>(extent.height, 1)) {
    throw DecodeError("{} x {} pixels are past the limit of {}", extent.width, extent.height,
                      kMaxPixels);
  }
}

}  // namespace qat
