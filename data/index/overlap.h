#pragma once

// Files that are in both splits.

#include <string>

#include "data/index/image_folder.h"
#include "data/index/layout.h"

namespace qat {

// Throws InputError if validation has a file that training has too, unless the layout allows that
// or gives one folder of class folders for both. Returns the warning for that case, or nothing.
std::string check_overlap(const std::filesystem::path& root, const DataLayout& layout,
                          const ImageFolder& train, const ImageFolder& validation);

}  // namespace qat
