#pragma once

// Well-known data sets, as their archives unpack, whose labels lie in files beside the images.

#include <filesystem>
#include <optional>
#include <vector>

#include "data/index/layout.h"
#include "data/index/lists/label_file.h"

namespace qat {

// The splits of the data set in `root`, if it is one of those. It may lack a validation split.
std::optional<DataLayout> known_layout(const std::filesystem::path& root);

struct KnownList {
  std::filesystem::path folder;  // Where the rows' paths start.
  std::vector<LabelRow> rows;
};

// Nothing unless `file` is a list of theirs that is no plain one. Throws InputError if it does not
// agree with the files that go with it.
std::optional<KnownList> read_known_list(const std::filesystem::path& file);

}  // namespace qat
