#include "data/image.h"

#include <algorithm>
#include <string_view>

#include "core/base/random.h"

namespace qat {

Image::Image(const ImageView& view) : Image(view.extent) {
  for (int64_t y = 0; y < extent_.height; ++y) std::copy_n(view.row(y), row_bytes(), row(y));
}

void Image::reset(ImageSize extent) {
  extent_ = extent;
  // Never shrinking spares the zeroing that growing again would cost.
  const auto size = static_cast<size_t>(extent.height * row_bytes() + kSlackBytes);
  if (size > bytes_.size()) bytes_ = std::vector<uint8_t>(size);
}

size_t hash_of(const ImageView& image) {
  size_t hash = image.extent.width;
  for (int64_t y = 0; y < image.extent.height; ++y) {
    const std::string_view row(reinterpret_cast<const char*>(image.row(y)),
                               image.extent.width * kImageChannels);
    hash = derive_key(hash, std::hash<std::string_view>()(row));
  }
  return hash;
}

}  // namespace qat
