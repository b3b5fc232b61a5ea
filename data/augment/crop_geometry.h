#pragma once

// Where torchvision's transforms cut and how they round, apart from any pixels.

#include "core/base/random.h"
#include "data/image.h"
#include "data/preprocessing.h"

namespace qat {

// RandomResizedCrop's window.
CropBox random_crop(ImageSize image, const Augmentation& augmentation, Random& random);

// The same as if the image had first been squashed to a square.
CropBox random_crop_of_square(ImageSize image, const Augmentation& augmentation, Random& random);

// Resize's result: the short side becomes `short_side`, and the long side is rounded down.
ImageSize scale_short_side(ImageSize image, int64_t short_side);

// The extent at which an image fits a square of `side` in that mode.
ImageSize scale_to_fit(ImageSize image, int64_t side, CropMode mode);

// CenterCrop's window. Where the image is smaller than `size`, the window juts out of it.
CropBox centre_crop(ImageSize image, int64_t size);

// By how much a JPEG may shrink as it is decoded, for a crop that is then resized to `size`: 1, 2,
// 4 or 8. At least a factor of two is left to the resize, whose filter antialiases better.
int reduction_for(const CropBox& crop, int64_t size);

// `crop` in an image that has shrunk so, to the nearest pixel.
CropBox reduced_window(const CropBox& crop, int reduction);

}  // namespace qat
