#pragma once

#include <filesystem>

#include "data/index/class_list.h"

namespace qat {

// The WordNet IDs in the meta.mat of ImageNet's development kit. The kit's labels count them from
// 1, and their order is not the sorted one that models use. Throws InputError for any other file.
ClassNames read_devkit_classes(const std::filesystem::path& meta_file);

}  // namespace qat
