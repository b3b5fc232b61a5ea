#pragma once

#include <filesystem>

namespace qat {

// The folder that holds configs/ and demo/. It is found from this program's own path, so an
// installed tree can be moved.
std::filesystem::path shared_folder();

}  // namespace qat
