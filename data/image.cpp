#include "data/image.h"

#include <algorithm>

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

}  // namespace qat
