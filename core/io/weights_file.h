#pragma once

#include <filesystem>
#include <optional>

#include "core/io/model_card.h"
#include "core/state/named_tensors.h"

namespace qat {

struct GivenWeights {
  NamedTensors tensors;  // Those under the backbone's prefix, by the built-in models' names.
  NamedTensors beside;   // The others, by their own.
  // What the library that wrote a transformer's weights does unless it is told otherwise.
  double norm_eps = 0;  // 0: as timm.
  bool antialiases_positions = true;
};

// Of a safetensors or torch.save file. None for an empty path. An empty `prefix` is found.
GivenWeights read_weights(const std::filesystem::path& path, const std::string& prefix = "");

// Under the names that they have. Throws InputError unless qat-train wrote the file, since an
// imported model's layers may differ from those that it was exported from.
NamedTensors read_own_weights(const std::filesystem::path& path);

// Nothing for an empty path, or if qat-train did not write the file.
std::optional<FileHeader> read_own_header(const std::filesystem::path& path);

}  // namespace qat
