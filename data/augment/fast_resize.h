#pragma once

#include "data/augment/exact_resize.h"

namespace qat {

// Gives exactly the bytes of exact_resize, with AVX2 where the CPU has it. `scratch` is memory to
// reuse.
void fast_resize(const ImageView& source, const Resizing& resizing, uint8_t* result, int64_t stride,
                 Image& scratch);

}  // namespace qat
