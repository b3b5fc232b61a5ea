#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "data/index/layout.h"

namespace qat {

using ClassNames = std::vector<std::string>;

// A file with one class a line, or a folder whose sorted sub-folders name the classes. Throws
// InputError if it has no class, or has one twice. Names that differ only in letter case count as
// the same, unless `case_variants` is kKeep.
ClassNames read_class_list(const std::filesystem::path& path,
                           CaseVariants case_variants = CaseVariants::kStop);

// The WordNet ID that `text` starts with, as in "n01440764 tench", or else all of `text`.
std::string_view class_name_in(std::string_view text);

bool is_wordnet_id(std::string_view text);

// -1 unless `text` is a whole number, such as "7", a spreadsheet's "7.0" or NumPy's "7.0e+00".
int64_t class_number(std::string_view text);

}  // namespace qat
