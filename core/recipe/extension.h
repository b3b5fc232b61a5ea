#pragma once

// One recipe extending others.

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "core/recipe/document.h"

namespace qat::schema {

// Gives a file's bytes, or throws InputError.
using FileReader = std::function<std::string(const std::filesystem::path&)>;

// Maps merge key by key, and all else is replaced. A section with no lines left changes nothing.
void lay_over(Node& base, Node top, bool is_section = false);

// The recipe in `bytes` laid over those that its `extends` names, as one map without that key.
// Their paths start at the folder of `source`.
Node parse_extended(std::string_view bytes, const std::filesystem::path& source,
                    const FileReader& read);

}  // namespace qat::schema
