#pragma once

#include "data/image.h"
#include "data/preprocessing.h"

namespace qat {

// Resizes `source` to the extent that `result` has, antialiased, with ATen's vectorized kernel.
// Its 16-bit weights leave some pixels 1/255 from exact_resize's, and with bicubic a few 2/255.
void fast_resize(const Image& source, Interpolation interpolation, Image& result);

// Makes fast_resize work without a thread pool when this thread calls it. Other threads keep
// theirs.
void disable_thread_pool_for_this_thread();

}  // namespace qat
