#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "core/base/files.h"

namespace qat {

// A log that grows by whole records, each in one write. Only opening and cutting throw RunError.
// A write that fails goes to note_lost_log(), so that the run can save before it ends.
class AppendFile {
 public:
  explicit AppendFile(std::filesystem::path path);

  void append(std::string_view record) const;
  void append_line(std::string_view line) const { append(std::string(line) + '\n'); }
  // Makes what was appended durable, and returns the file's size.
  [[nodiscard]] int64_t sync() const;
  // Drops whatever follows the first `size` bytes.
  void cut_to(int64_t size) const;

 private:
  [[nodiscard]] int64_t size() const;

  std::filesystem::path path_;
  FileDescriptor file_;
};

}  // namespace qat
