#pragma once

// What an augmentation does to an image after its crop, as plain values. They are drawn once, and
// carried out by the CPU or by a GPU, so this header needs neither OpenCV nor CUDA.

#include <array>
#include <cstdint>

#include "core/base/random.h"
#include "data/image.h"
#include "data/preprocessing.h"

namespace qat {

// Each is the function of torchvision's transforms.v2 for uint8 tensors.
enum class EditKind : uint8_t {
  kNone,
  kWarp,        // Shear, shift and rotation: bilinear, with black beyond the edges.
  kBrightness,  // These four take a factor, where 1 changes nothing.
  kSaturation,
  kContrast,
  kSharpness,
  kPosterize,  // Takes the bits to keep.
  kSolarize,   // Inverts the values at or above its amount.
  kAutoContrast,
  kEqualize,
};

struct Edit {
  EditKind kind = EditKind::kNone;
  float amount = 0;
  // A warp reads pixel (x, y) from (m[0] x + m[1] y + m[2], m[3] x + m[4] y + m[5]).
  std::array<float, 6> matrix = {};
};

struct Edits {
  std::array<Edit, 2> in_order = {};
  CropBox erased;  // Filled last. It may be empty.
  std::array<uint8_t, kImageChannels> erased_colour = {};
};

// The policy's operations, then RandomErasing's box, for a crop of image_size. An operation that
// would change nothing is kNone. With neither of the two, it takes no number from `random`.
Edits draw_edits(const Augmentation& augmentation, const Preprocessing& preprocessing,
                 Random& random);

}  // namespace qat
