#pragma once

#include "data/image.h"
#include "data/preprocessing.h"

namespace qat {

// Asks for `window` of what an image would be at the extent `resized`.
struct Resizing {
  ImageSize resized;
  CropBox window;
  Interpolation interpolation = Interpolation::kBilinear;
  bool mirror = false;  // The window, left to right.
};

// Pillow's resize in plain loops: the reference for fast_resize. It writes the window's rows to
// `result`, `stride` bytes apart.
void exact_resize(const ImageView& source, const Resizing& resizing, uint8_t* result,
                  int64_t stride);

}  // namespace qat
