#pragma once

#include <string_view>

#include "data/codecs/raster.h"

namespace qat {

// WebP, BMP, GIF, PPM and whatever else OpenCV reads. Returns whether the result is in `raster`,
// and not in `image`. Throws DecodeError.
bool decode_with_opencv(std::string_view bytes, bool exif_rotation, Image& image, Raster& raster);

}  // namespace qat
