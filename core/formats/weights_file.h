#pragma once

#include <filesystem>

#include "core/engine/named_tensors.h"

namespace qat {

// The tensors that a recipe's weights key leads to, and none for an empty path.
NamedTensors read_weights(const std::filesystem::path& path);

// For an imported model, whose layers may differ from those that it was exported from. Throws
// InputError unless qat-train wrote the file.
NamedTensors read_own_weights(const std::filesystem::path& path);

}  // namespace qat
