#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/recipe/document.h"
#include "core/recipe/schema.h"

namespace qat::schema {

using Origins = std::map<std::string, std::string>;

// Sets the fields that `keys` are bound to from `map`, whose dotted key is `prefix`, and notes the
// origin of each. Entries named in `nested` are left to the caller. Throws InputError for any other
// entry, for a value that is not allowed, and for a required key that is missing.
void read_map(const Node& map, const std::string& prefix, const Keys& keys, Origins& origins,
              const std::vector<std::string_view>& nested = {});

// Reads one entry of such a map.
void read_value(const Node& entry, const std::string& prefix, const Key& key);

}  // namespace qat::schema
