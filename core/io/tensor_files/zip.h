#pragma once

// Zip archives as torch.save writes them, whose entries are stored and not compressed.

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

struct zip;  // NOLINT(readability-identifier-naming): libzip's.

namespace qat {

// Refers to the bytes that it is given. All functions throw InputError with a cause.
class ZipArchive {
 public:
  struct Entry {
    uint64_t index = 0;
    std::shared_ptr<const std::string> content;  // Null until it is read.
  };

  explicit ZipArchive(std::string_view bytes);

  [[nodiscard]] const std::map<std::string_view, Entry>& entries() const { return entries_; }

  // Copies the content and checks it against its CRC-32, the first time. All copies together are no
  // larger than the archive.
  std::shared_ptr<const std::string> read(std::string_view name);

 private:
  std::unique_ptr<zip, void (*)(zip*)> archive_;
  std::map<std::string_view, Entry> entries_;
  uint64_t unread_bytes_;
};

}  // namespace qat
