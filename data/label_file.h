#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

namespace qat {

// One line of a list file or a label file.
struct LabelRow {
  std::string name;   // An image's path, or the line's only field.
  std::string label;  // Empty if the line has one field.
  int64_t line = 0;
};

// Fields are parted by a space, tab, comma or semicolon, and may be quoted. Those after the second
// are dropped. Throws InputError if `file` is not text.
void for_each_row(const std::filesystem::path& file, const std::function<void(LabelRow&)>& visit);

}  // namespace qat
