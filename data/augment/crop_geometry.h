#pragma once

// Where torchvision's transforms cut and how they round, apart from any pixels.

#include "core/base/random.h"
#include "data/image.h"
#include "data/preprocessing.h"

namespace qat {

// RandomResizedCrop's window. Its ratios count from that of `shape`.
CropBox random_crop(ImageSize image, const Augmentation& augmentation, Random& random,
                    ImageSize shape = square(1));

// The extent at which an image fits `box` in that mode. For kCenter and a square, that is Resize's
// result, whose long side is rounded down.
ImageSize scale_to_fit(ImageSize image, ImageSize box, CropMode mode);

// CenterCrop's window. Where the image is smaller than `size`, the window juts out of it.
CropBox centre_crop(ImageSize image, ImageSize size);

// By how much a JPEG may shrink as it is decoded, for a crop that is then resized to `size`: 1, 2,
// 4 or 8. At least a factor of two is left to the resize, whose filter antialiases better.
int reduction_for(const CropBox& crop, ImageSize size);

// `crop` in an image that has shrunk so, to the nearest pixel.
CropBox reduced_window(const CropBox& crop, int reduction);

}  // namespace qat
