#pragma once

#include <cstdint>

#include "data/augment/edits.h"
#include "data/image.h"

namespace qat {

// Carries out edits with OpenCV, on the calling thread. It keeps its scratch memory, so a thread
// needs its own.
class Editor {
 public:
  // In place, on RGB pixels with no gaps.
  void apply(const Edits& edits, uint8_t* pixels, ImageSize size);

 private:
  Image scratch_;
};

}  // namespace qat
