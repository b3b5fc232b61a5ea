#pragma once

#include <map>
#include <string>
#include <string_view>

#include "core/io/tensor_files/stored_tensor.h"

namespace qat {

inline constexpr const char* kSafetensorsMetadataKey = "__metadata__";

struct StoredSafetensors {
  StoredTensors tensors;
  std::map<std::string, std::string> metadata;
};

// Throws InputError, which names `source`.
StoredSafetensors index_safetensors(std::string_view bytes, const std::string& source);

// Whether a length and then JSON begin `bytes`, damaged or not.
bool has_safetensors_header(std::string_view bytes);

}  // namespace qat
