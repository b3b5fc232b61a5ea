#pragma once

// Where a data set's parts are.

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace qat {

// Columns of a list of images, by the names in its header. What is empty is found from the header.
struct ListColumns {
  std::string image;
  std::vector<std::string> label;  // Several are one-hot.
  std::string split;
};

enum class SplitRole : uint8_t { kTraining, kValidation };

// What becomes of class names that differ only in letter case: `TENCH` is a slip, but `A` is not.
enum class CaseVariants : uint8_t { kStop, kMerge, kKeep };

struct Split {
  std::filesystem::path images;  // A folder, a file that lists images, or a pattern of shards.
  std::filesystem::path labels;  // For a folder without class folders.
  ListColumns columns;
  SplitRole role = SplitRole::kValidation;  // Chooses the rows of a list that holds both splits.
  CaseVariants case_variants = CaseVariants::kStop;
};

// What is empty takes its default. Relative paths start at the data set's root.
struct DataLayout {
  Split train;
  Split validation;
  std::filesystem::path classes;
  ListColumns columns;  // Of both splits' lists.
  CaseVariants case_variants = CaseVariants::kStop;
  bool allow_overlap = false;  // Whether validation images may be training images too.
};

// These fill in the defaults: train/ and val/, and for a flat val/ the label file that ImageNet's
// usual distributions have. A root in which nothing is named like a split is the training split.
Split training_split(const std::filesystem::path& root, const DataLayout& layout);
Split validation_split(const std::filesystem::path& root, const DataLayout& layout);

// Whether the layout names one, or the root has a val/.
bool has_validation_split(const std::filesystem::path& root, const DataLayout& layout);

// A folder in `root` whose name, such as "valid", suggests a validation split. Empty if none does.
std::string likely_validation_folder(const std::filesystem::path& root);

// A folder of images in `root` that is not named like a split. Empty if there is none.
std::string likely_class_folder(const std::filesystem::path& root);

// Whether its folder, its list or its first shard is there.
bool is_present(const Split& split);

// The val/ in `root_or_split` if there is one, else `root_or_split` itself. `labels` may be empty.
Split split_to_evaluate(const std::filesystem::path& root_or_split,
                        const std::filesystem::path& labels, const ListColumns& columns = {});

}  // namespace qat
