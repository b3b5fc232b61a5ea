#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace qat {

// A 64-bit checksum of a sequence of byte strings. It detects accidents, not forgery.
// Checkpoints store it, so its values must never change.
class Digest {
 public:
  Digest& add(const void* data, size_t size);
  Digest& add(std::string_view bytes) { return add(bytes.data(), bytes.size()); }

  [[nodiscard]] std::string hex() const;

 private:
  uint64_t state_ = 0;
};

}  // namespace qat
