#include "data/index/lists/text_file.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/files.h"
#include "core/base/text.h"
#include "data/index/lists/markdown.h"

namespace qat {

std::string read_text(const std::filesystem::path& file, size_t most_bytes) {
  std::string text = without_fence(normalize_text(read_file(file, most_bytes)));
  if (text.find('\0') != std::string::npos) {
    throw InputError("{}: this is not a text file. Unpack it, or save it as CSV in UTF-8",
                     file.string());
  }
  for (size_t start = 0; text.size() - start > kMaxLineBytes;) {
    const size_t last_end = text.rfind('\n', start + kMaxLineBytes);
    if (last_end == std::string::npos || last_end < start) {
      throw InputError("{}: a line is past the limit of {} bytes. Give each entry its own line",
                       file.string(), kMaxLineBytes);
    }
    start = last_end + 1;
  }
  return text;
}

void LineCursor::move_to(std::string_view rest) {
  number_ += std::ranges::count(rest_.substr(0, rest_.size() - rest.size()), '\n');
  rest_ = rest;
  pass_blanks();
}

void LineCursor::pass_blanks() {
  for (; !at_end(); ++number_) {
    const std::string_view text = trim(line());
    // A spreadsheet saves an empty row as its separators.
    const bool blank = text.find_first_not_of(",;|\t \"") == std::string_view::npos;
    if (!blank && !text.starts_with("# ")) return;
    rest_.remove_prefix(std::min(line().size() + 1, rest_.size()));
  }
}

}  // namespace qat
