#pragma once

// Lists that were pasted from a chat or a README. Both functions keep the lines' numbers.

#include <string>

namespace qat {

// Without the code fence that stands around all of it.
std::string without_fence(std::string text);

// Without a title that is underlined, and with a table as plain rows whose separator is |.
std::string without_markdown(std::string text);

}  // namespace qat
