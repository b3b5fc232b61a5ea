#pragma once

#include <string_view>

#include "data/codecs/raster.h"

namespace qat {

struct DecodedTiff {
  int orientation = 0;   // As in EXIF. The raster is not turned.
  double wide_peak = 0;  // The highest float or 32-bit sample, if nothing says what is white.
};

// The first page. Floats and 32-bit samples are scaled to 16 bits, with `full_scale` as white if
// that is set. Throws DecodeError.
DecodedTiff decode_tiff(std::string_view bytes, int64_t full_scale, Raster& raster);

}  // namespace qat
