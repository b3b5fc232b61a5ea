#pragma once

#include <string>

#include "data/image.h"

namespace qat {

// The bytes of a JPEG file of `side` by `side` pixels.
std::string thumbnail_of(const ImageView& image, int side);

}  // namespace qat
