#pragma once

#include <string_view>

#include "data/image.h"

namespace qat {

inline constexpr int kUpright = 1;

// Comes before the TIFF header in a JPEG's EXIF segment.
inline constexpr std::string_view kExifPrefix("Exif\0\0", 6);

// From 1 to 8. `exif` starts at its TIFF header. kUpright if it has no orientation or is damaged.
int exif_orientation(std::string_view exif);

Image turned_upright(const ImageView& image, int orientation);

// The size, once it is turned, of an image that is stored at `extent`.
ImageSize upright_extent(ImageSize extent, int orientation);

// Where `window` of the upright image is stored.
CropBox stored_window(CropBox window, ImageSize stored, int orientation);

}  // namespace qat
