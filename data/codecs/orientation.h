#pragma once

// What EXIF's eight orientations mean, apart from any pixels.

#include "data/image.h"

namespace qat {

inline constexpr int kUpright = 1;

// What makes a stored image upright, in this order.
struct Turn {
  bool mirrored = false;  // Left to right.
  bool flipped = false;   // Top to bottom.
  bool transposed = false;
};

inline Turn turn_for(int orientation) {
  return {.mirrored = orientation == 2 || orientation == 3 || orientation >= 7,
          .flipped = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7,
          .transposed = orientation >= 5};
}

// The size, once it is turned, of an image that is stored at `extent`.
inline ImageSize upright_extent(ImageSize extent, int orientation) {
  return turn_for(orientation).transposed ? ImageSize{extent.height, extent.width} : extent;
}

// Where `window` of the upright image is stored.
inline CropBox stored_window(CropBox window, ImageSize stored, int orientation) {
  const auto [mirrored, flipped, transposed] = turn_for(orientation);
  if (transposed) window = {window.top, window.left, window.height, window.width};
  if (mirrored) window.left = stored.width - window.left - window.width;
  if (flipped) window.top = stored.height - window.top - window.height;
  return window;
}

}  // namespace qat
