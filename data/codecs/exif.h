#pragma once

#include <string_view>

#include "data/codecs/orientation.h"

namespace qat {

// Comes before the TIFF header in a JPEG's EXIF segment.
inline constexpr std::string_view kExifPrefix("Exif\0\0", 6);

// From 1 to 8. `exif` starts at its TIFF header. kUpright if it has no orientation or is damaged.
int exif_orientation(std::string_view exif);

Image turned_upright(const ImageView& image, int orientation);

}  // namespace qat
