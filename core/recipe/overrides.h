#pragma once

#include <string>

#include "core/recipe/document.h"

namespace qat::schema {

// Edits `root` as KEY=VALUE says. The reader then checks the result as it would a file; this throws
// InputError only if the assignment is malformed or its key leads nowhere.
void apply_override(Node& root, const std::string& assignment);

std::string key_of(std::string_view assignment);

}  // namespace qat::schema
