#pragma once

#include <filesystem>
#include <string>

#include "data/image.h"

namespace qat {

// Goes by the file's content, not its extension. Like torchvision, it ignores EXIF orientation.
// Throws InputError, which names the file, if it cannot be read or decoded.
void decode_image(const std::filesystem::path& path, Image& image);

std::string opencv_version();

}  // namespace qat
