#pragma once

#include <filesystem>

namespace qat {

// Cuts each contact sheet `sheets`/SPLIT/CLASS.png into `output`/SPLIT/CLASS/0000.png and onwards,
// for train and val. A split appears whole or not at all, and one that exists is left as it is.
void unpack_demo(const std::filesystem::path& sheets, const std::filesystem::path& output);

}  // namespace qat
