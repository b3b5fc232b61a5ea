#pragma once

// Cameras and scanners put 8 to 14 bits into 16-bit files, which then look like dark pictures.

#include <cstdint>
#include <filesystem>
#include <string>

#include "data/codecs/decode.h"
#include "data/index/image_folder.h"

namespace qat {

// Whether the image may be either.
bool is_dim(const ImageHeader& header);

// Whether the 16-bit images in a fixed sample of `images` are bright at least as often as dim. The
// dim ones are then dark pictures.
bool uses_sixteen_bits(const ImageFolder& images);

// The message for a dim image where that is not so.
std::string ask_for_full_scale(const std::filesystem::path& file, const ImageHeader& header);

}  // namespace qat
