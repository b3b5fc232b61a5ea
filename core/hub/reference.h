#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace qat::hub {

// hf:OWNER/NAME[@REVISION][/FILE]. Each part is safe in a path and in a URL, and the
// revision and the file may have slashes.
struct Reference {
  std::string repository;
  std::string revision = "main";
  std::string file;  // Empty: whichever usual file of weights the repository has.
};

// Nothing if `text` is a path. Throws InputError if it is a malformed reference.
std::optional<Reference> parse_reference(std::string_view text);

// Whether `text` has only letters, digits and -_. and is not all dots.
bool is_plain_name(std::string_view text);

bool is_hex(std::string_view text, size_t digits);

inline bool is_commit(std::string_view text) { return is_hex(text, 40); }

}  // namespace qat::hub
