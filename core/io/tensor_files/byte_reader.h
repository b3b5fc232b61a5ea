#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "core/base/error.h"

namespace qat {

static_assert(std::endian::native == std::endian::little, "tensor files are little-endian");

// Takes bytes and little-endian numbers from the front. Throws InputError at the end.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes, uint64_t start = 0) : rest_(bytes) { take(start); }

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) throw InputError("it ends too early");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <class Number>
  Number read() {
    Number number = 0;
    const std::string_view bytes = take(sizeof number);
    std::memcpy(&number, bytes.data(), bytes.size());
    return number;
  }

  // As many bytes as the number before them says.
  template <class Length>
  std::string_view take_counted() {
    return take(read<Length>());
  }

  std::string_view take_line() {
    const std::string_view line = take(rest_.find('\n'));
    take(1);
    return line;
  }

  [[nodiscard]] std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

}  // namespace qat
