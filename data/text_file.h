#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string_view>

namespace qat {

// Calls `visit` with each line that is neither blank nor a comment, trimmed and in UTF-8, and with
// its number. The file may have a byte-order mark, be in UTF-16, and end its lines in any way.
// Throws InputError if it cannot be read or is not text.
void for_each_line(const std::filesystem::path& file,
                   const std::function<void(std::string_view line, int64_t number)>& visit);

std::string_view trimmed(std::string_view text);

}  // namespace qat
