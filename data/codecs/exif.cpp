#include "data/codecs/exif.h"

#include <algorithm>

namespace qat {
namespace {

// What makes a stored image upright, in this order.
struct Turn {
  bool mirrored = false;
  bool flipped = false;
  bool transposed = false;
};

Turn turn_for(int orientation) {
  return {.mirrored = orientation == 2 || orientation == 3 || orientation >= 7,
          .flipped = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7,
          .transposed = orientation >= 5};
}

}  // namespace

int exif_orientation(std::string_view exif) {
  constexpr size_t kOrientationTag = 0x0112;
  constexpr size_t kEntryBytes = 12;
  const bool big_endian = exif.starts_with("MM");
  // 0 past the end.
  const auto number = [&](size_t offset, size_t bytes) {
    size_t value = 0;
    for (size_t at = 0; at < bytes && offset + bytes <= exif.size(); ++at) {
      value = 256 * value + static_cast<uint8_t>(exif[offset + (big_endian ? at : bytes - 1 - at)]);
    }
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t index = 0; index < number(directory, 2); ++index) {
    const size_t entry = directory + 2 + index * kEntryBytes;
    if (number(entry, 2) != kOrientationTag) continue;
    const auto orientation = static_cast<int>(number(entry + 8, 2));
    return orientation >= 1 && orientation <= 8 ? orientation : kUpright;
  }
  return kUpright;
}

ImageSize upright_extent(ImageSize extent, int orientation) {
  return turn_for(orientation).transposed ? ImageSize{extent.height, extent.width} : extent;
}

CropBox stored_window(CropBox window, ImageSize stored, int orientation) {
  const auto [mirrored, flipped, transposed] = turn_for(orientation);
  if (transposed) window = {window.top, window.left, window.height, window.width};
  if (mirrored) window.left = stored.width - window.left - window.width;
  if (flipped) window.top = stored.height - window.top - window.height;
  return window;
}

Image turned_upright(const ImageView& image, int orientation) {
  const auto [width, height] = image.extent;
  const auto [mirrored, flipped, transposed] = turn_for(orientation);
  Image upright(upright_extent(image.extent, orientation));
  for (int64_t y = 0; y < height; ++y) {
    const int64_t down = flipped ? height - 1 - y : y;
    for (int64_t x = 0; x < width; ++x) {
      const int64_t across = mirrored ? width - 1 - x : x;
      uint8_t* target = transposed ? upright.row(across) + down * kImageChannels
                                   : upright.row(down) + across * kImageChannels;
      std::copy_n(image.row(y) + x * kImageChannels, kImageChannels, target);
    }
  }
  return upright;
}

}  // namespace qat
