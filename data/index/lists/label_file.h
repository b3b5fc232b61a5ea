#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "data/index/lists/columns.h"

namespace qat {

// One row of a list file or a label file.
struct LabelRow {
  std::string name;                  // An image's path, or the line's only field.
  std::optional<std::string> label;  // Nothing if there is no place for one.
  Part part = Part::kTraining;       // That of all rows, if no column names the split.
  int64_t line = 0;
};

// `is_there` tells which column holds the images. Throws InputError if `file` is not text, if its
// columns are ambiguous, or for a row that does not fit them.
void for_each_row(const std::filesystem::path& file, const ListColumns& named,
                  const ImageTest& is_there, const std::function<void(LabelRow&)>& visit);

}  // namespace qat
