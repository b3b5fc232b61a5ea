#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace qat {

// The elements of a variable in a MATLAB file, as text: its numbers, its cells, or one `field` of
// each of its structs. Empty if there is no such variable. Throws InputError if `file` cannot be
// read.
std::vector<std::string> read_mat_values(const std::filesystem::path& file, const char* variable,
                                         const char* field = nullptr);

}  // namespace qat
