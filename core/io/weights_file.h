#pragma once

#include <filesystem>
#include <optional>

#include "core/io/model_card.h"
#include "core/state/named_tensors.h"

namespace qat {

// The tensors of a safetensors or torch.save file, by torchvision's names. None for an empty path.
NamedTensors read_weights(const std::filesystem::path& path);

// For an imported model, whose layers may differ from those that it was exported from. Throws
// InputError unless qat-train wrote the file.
NamedTensors read_own_weights(const std::filesystem::path& path);

// Nothing for an empty path, or if qat-train did not write the file.
std::optional<ModelCard> read_own_card(const std::filesystem::path& path);

}  // namespace qat
