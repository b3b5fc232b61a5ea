#pragma once

#include <string_view>

#include "data/codecs/raster.h"

namespace qat {

// The first page, with colours that are not multiplied by alpha. Returns its orientation, as EXIF
// counts them. Throws DecodeError.
int decode_tiff(std::string_view bytes, Raster& raster);

}  // namespace qat
