#include "core/base/digest.h"

#include <fmt/format.h>

#include <cstring>

#include "core/base/random.h"

namespace qat {

Digest& Digest::add(const void* data, size_t size) {
  const auto* bytes = static_cast<const char*>(data);
  state_ = derive_key(state_, size);
  uint64_t word = 0;
  for (; size >= sizeof word; size -= sizeof word, bytes += sizeof word) {
    std::memcpy(&word, bytes, sizeof word);
    state_ = scramble(state_ ^ word) + kGoldenGamma;
  }
  if (size > 0) {
    word = 0;
    std::memcpy(&word, bytes, size);
    state_ = scramble(state_ ^ word) + kGoldenGamma;
  }
  return *this;
}

std::string Digest::hex() const { return fmt::format("{:016x}", state_); }

}  // namespace qat
