#pragma once

// When two names are the same name.

#include <string>
#include <string_view>

namespace qat {

// In Unicode's composed form, without invisible characters or surrounding space. Names that are
// equal in this form look the same. What is not UTF-8 stays as it is.
std::string plain_spelling(std::string_view name);

// Likewise, and with its letter case folded.
std::string caseless_spelling(std::string_view name);

bool is_utf8(std::string_view text);

}  // namespace qat
