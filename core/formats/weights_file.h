#pragma once

#include <filesystem>

#include "core/engine/named_tensors.h"

namespace qat {

// The tensors that a recipe's weights key leads to, and none for an empty path.
NamedTensors read_weights(const std::filesystem::path& path);

}  // namespace qat
