#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace qat {

// docs/data.md states these.
inline constexpr size_t kMaxListBytes = size_t{1} << 31U;
inline constexpr size_t kMaxLineBytes = size_t{1} << 22U;

// As UTF-8 with \n line ends. Throws InputError if `file` cannot be read, is not text, or is past
// a limit.
std::string read_text(const std::filesystem::path& file, size_t most_bytes = kMaxListBytes);

// Walks the lines of a text that are neither blank nor comments. A copy keeps its place.
class LineCursor {
 public:
  explicit LineCursor(std::string_view text) : rest_(text) { pass_blanks(); }

  [[nodiscard]] bool at_end() const { return rest_.empty(); }
  [[nodiscard]] std::string_view line() const { return rest_.substr(0, rest_.find('\n')); }
  [[nodiscard]] std::string_view rest() const { return rest_; }
  [[nodiscard]] int64_t number() const { return number_; }

  void next() { move_to(rest_.substr(line().size())); }

  // `rest` is an end of rest().
  void move_to(std::string_view rest);

 private:
  void pass_blanks();

  std::string_view rest_;
  int64_t number_ = 1;
};

}  // namespace qat
