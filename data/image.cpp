#include "data/image.h"

#include <cstring>

namespace qat {

void Image::reset(ImageSize extent) {
  extent_ = extent;
  // Never shrinking spares the zeroing that growing again would cost.
  const auto size = static_cast<size_t>(extent.height * row_bytes());
  if (size > bytes_.size()) bytes_.resize(size);
}

void Image::crop(const CropBox& window) {
  const int64_t kept_bytes = window.width * kImageChannels;
  for (int64_t y = 0; y < window.height; ++y) {
    std::memmove(bytes_.data() + y * kept_bytes, row(window.top + y) + window.left * kImageChannels,
                 kept_bytes);
  }
  extent_ = {.width = window.width, .height = window.height};
}

}  // namespace qat
