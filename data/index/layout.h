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
  bool shares_folder = false;  // With the other split, so that its labels say which images it has.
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

// These fill in the defaults: train/ and val/ or valid/, a well-known data set's own files, and for
// a flat folder a label file of a usual name. A root in which nothing is named like a split is the
// training split.
Split training_split(const std::filesystem::path& root, const DataLayout& layout);
Split validation_split(const std::filesystem::path& root, const DataLayout& layout);

// Whether the layout names one, or the defaults find one.
bool has_validation_split(const std::filesystem::path& root, const DataLayout& layout);

// Throws InputError if there is no validation split, and a folder in `root` may be that, unless the
// user `holds_out` on purpose, or may be a class.
void require_clear_layout(const std::filesystem::path& root, const DataLayout& layout,
                          bool holds_out);

// Whether its folder, its list or its first shard is there.
bool is_present(const Split& split);

// The validation split in `root_or_split` if there is one, else that itself. `labels` may be empty.
Split split_to_evaluate(const std::filesystem::path& root_or_split,
                        const std::filesystem::path& labels, const ListColumns& columns = {});

}  // namespace qat
