#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "core/base/digest.h"
#include "core/io/tensor_files/stored_tensor.h"

namespace qat {

inline constexpr const char* kSafetensorsMetadataKey = "__metadata__";

struct StoredSafetensors {
  StoredTensors tensors;
  std::map<std::string, std::string> metadata;
};

// The checksum of a file's contents, which stays true if another program saves them again.
class ContentDigest {
 public:
  // In the order of their names.
  void add(std::string_view name, std::string_view type, std::span<const int64_t> shape,
           std::string_view values);

  [[nodiscard]] std::string of_tensors() const { return digest_.hex(); }
  [[nodiscard]] std::string with(const std::map<std::string, std::string>& metadata) const;

 private:
  Digest digest_;
};

// Throws InputError, which names `source`, also if the file has a checksum that does not match.
StoredSafetensors index_safetensors(std::string_view bytes, const std::string& source);

// Whether a length and then JSON begin `bytes`, damaged or not.
bool has_safetensors_header(std::string_view bytes);

}  // namespace qat
