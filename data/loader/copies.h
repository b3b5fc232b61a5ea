#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "data/index/image_folder.h"
#include "data/preprocessing.h"

namespace qat {

// For each image, the first one that is the same picture, though it may have been resized or saved
// in another format. That is itself for most, and for a bad image. All threads call `on_progress`.
std::vector<int64_t> find_originals(const ImageFolder& images, const Preprocessing& preprocessing,
                                    int threads, const std::function<void()>& on_progress);

}  // namespace qat
