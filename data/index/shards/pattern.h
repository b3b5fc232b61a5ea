#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace qat {

// Whether `path` ends as a tar file does, compressed or not.
bool names_shards(const std::filesystem::path& path);

struct ShardList {
  std::filesystem::path folder;
  std::vector<std::string> names;  // From there.
};

// Expands `{000..146}` and `{a,b}` as a shell does, in the part of `pattern` that does not exist.
// Throws InputError for a pattern that cannot be read or has too many names.
ShardList expand_shards(const std::filesystem::path& pattern);

}  // namespace qat
