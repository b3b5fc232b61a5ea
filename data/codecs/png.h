#pragma once

#include <string>
#include <string_view>

#include "data/codecs/raster.h"

namespace qat {

struct DecodedPng {
  bool in_raster = false;  // It has alpha or 16 bits. Any other goes straight into the image.
  std::string exif;        // May be empty.
};

// Like Pillow, it ignores gamma. Throws DecodeError.
DecodedPng decode_png(std::string_view bytes, Image& image, Raster& raster);

}  // namespace qat
