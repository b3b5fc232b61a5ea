#pragma once

#include <string_view>

#include "data/image.h"

namespace qat {

// WebP, BMP, GIF, TIFF, PPM and whatever else OpenCV reads. Throws DecodeError.
void decode_with_opencv(std::string_view bytes, bool exif_rotation, Image& image);

}  // namespace qat
