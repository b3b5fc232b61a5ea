#pragma once

// Where a data set's parts are.

#include <filesystem>

namespace qat {

struct Split {
  std::filesystem::path images;  // A folder, or a file that lists images.
  std::filesystem::path labels;  // For a folder without class folders.
};

// What is empty takes its default. Relative paths start at the data set's root.
struct DataLayout {
  Split train;
  Split validation;
  std::filesystem::path classes;
};

// These fill in the defaults: train/ and val/, and for a flat val/ the label file that ImageNet's
// usual distributions have.
Split training_split(const std::filesystem::path& root, const DataLayout& layout);
Split validation_split(const std::filesystem::path& root, const DataLayout& layout);

// The val/ in `root_or_split` if there is one, else `root_or_split` itself. `labels` may be empty.
Split split_to_evaluate(const std::filesystem::path& root_or_split,
                        const std::filesystem::path& labels);

}  // namespace qat
