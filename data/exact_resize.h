#pragma once

#include "data/image.h"
#include "data/preprocessing.h"

namespace qat {

// Sets `result` to `window` of what `source` would be at the extent `resized`. It uses Pillow's
// fixed-point arithmetic, so the pixels are those behind published accuracies, on any CPU.
void exact_resize(const Image& source, ImageSize resized, const CropBox& window,
                  Interpolation interpolation, Image& result);

}  // namespace qat
