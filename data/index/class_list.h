#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "data/index/layout.h"

namespace qat {

using ClassNames = std::vector<std::string>;

// Above ImageNet-21k, and far below a column of IDs that was taken for labels.
inline constexpr int64_t kMaxClasses = 1'000'000;

struct LabelsInUse {
  std::vector<std::string> texts;
  bool are_numbers = false;  // Written in a file, so they may count the classes.
};

// A text or JSON file, or a folder whose sorted sub-folders name the classes. Where it gives each
// class several names, the labels `in_use` choose among them. Throws InputError if it has no class,
// or has one twice. Names that differ only in letter case count as the same, unless `case_variants`
// is kKeep.
ClassNames read_class_list(const std::filesystem::path& path,
                           CaseVariants case_variants = CaseVariants::kStop,
                           const std::function<LabelsInUse()>& in_use = {});

// The WordNet ID that `text` starts with, as in "n01440764 tench", or else all of `text`.
std::string_view class_name_in(std::string_view text);

bool is_wordnet_id(std::string_view text);

// -1 unless `text` is a whole number, such as "7", a spreadsheet's "7.0" or NumPy's "7.0e+00".
int64_t class_number(std::string_view text);

}  // namespace qat
