#pragma once

#include <string>
#include <string_view>

#include "data/image.h"

namespace qat {

// Like Pillow, it drops alpha and ignores gamma. Returns the file's EXIF block, which may be empty.
// Throws DecodeError.
std::string decode_png(std::string_view bytes, Image& image);

}  // namespace qat
