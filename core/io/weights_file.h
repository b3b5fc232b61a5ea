#pragma once

#include <filesystem>
#include <optional>

#include "core/io/model_card.h"
#include "core/state/named_tensors.h"

namespace qat {

// The tensors of a safetensors or torch.save file, by torchvision's names. None for an empty path.
NamedTensors read_weights(const std::filesystem::path& path);

// Under the names that they have. Throws InputError unless qat-train wrote the file, since an
// imported model's layers may differ from those that it was exported from.
NamedTensors read_own_weights(const std::filesystem::path& path);

// Nothing for an empty path, or if qat-train did not write the file.
std::optional<FileHeader> read_own_header(const std::filesystem::path& path);

}  // namespace qat
