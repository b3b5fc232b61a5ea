#pragma once

#include <string_view>

#include "data/codecs/raster.h"

namespace qat {

// The primary image of a HEIC or AVIF file, turned and cropped as the file says, in 8 bits. Returns
// whether it has alpha, and so is in the raster and not in the image. Throws DecodeError.
bool decode_heif(std::string_view bytes, Image& image, Raster& raster);

}  // namespace qat
