#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace qat {

using Cells = std::vector<std::string>;

inline constexpr std::string_view kSeparators = "\t,;|";

// Takes one record of RFC 4180 from the start of `text`, up to its line end. Cells are trimmed, and
// empty ones at the end are dropped. If the separator is a space, several in a row are one.
Cells take_record(std::string_view& text, char separator);

inline Cells first_record(std::string_view text, char separator) {
  return take_record(text, separator);
}

}  // namespace qat
