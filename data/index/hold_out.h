#pragma once

// A validation split, taken from the training images.

#include <cstdint>
#include <vector>

#include "data/index/image_folder.h"

namespace qat {

// Sorted hashes of relative paths, which name the same images after others are added or removed.
using HeldOut = std::vector<int64_t>;

// About `fraction` of each class, and at least one image, if that leaves one to train on. Images
// with the same entry in `originals` stay together. No seed plays a part, so that all runs on
// these images can be compared, and one can start from another without having seen its validation.
HeldOut choose_held_out(const ImageFolder& images, const std::vector<int64_t>& originals,
                        double fraction);

// Throws InputError, which names `split`, if it is empty.
void require_held_out(const HeldOut& held, const std::filesystem::path& split);

// Takes those out of `images`.
ImageFolder hold_out(ImageFolder& images, const HeldOut& held);

// The same kind of choice, of up to `most` images of each class, as indices.
std::vector<int64_t> sample_of_each_class(const ImageFolder& images, int64_t most);

}  // namespace qat
