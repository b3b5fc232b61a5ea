#pragma once

// As much of zip and zip64 as torch.save writes: entries that are stored, not compressed.

#include <cstdint>
#include <map>
#include <string_view>

namespace qat {

// Refers to the bytes that it is given. All functions throw InputError with a cause.
class ZipArchive {
 public:
  struct Entry {
    uint16_t method = 0;
    uint32_t checksum = 0;
    uint64_t size = 0;
    uint64_t header_offset = 0;
  };

  explicit ZipArchive(std::string_view bytes);

  [[nodiscard]] const std::map<std::string_view, Entry>& entries() const { return entries_; }

  // Checks the content against its CRC-32, the first time.
  std::string_view read(std::string_view name);

 private:
  std::string_view bytes_;
  std::map<std::string_view, Entry> entries_;
  uint64_t checked_bytes_ = 0;
};

}  // namespace qat
