#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace qat {

struct ExpandedPath {
  std::filesystem::path path;
  std::string unset_variable;  // The first one, if any. Such variables stay as they were written.
};

// Expands $NAME, ${NAME}, ${NAME:-OTHERWISE} and a leading ~, and takes $$ for a dollar sign. An
// empty variable counts as unset, or $DATA/train would quietly mean /train.
ExpandedPath expand_path(std::string_view text);

// Text in which expand_path finds no variables, and that it turns into `path`.
std::string escape_path(const std::filesystem::path& path);

}  // namespace qat
