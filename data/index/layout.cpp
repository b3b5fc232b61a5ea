#include "data/index/layout.h"

#include <algorithm>
#include <array>
#include <regex>

#include "data/index/listing.h"
#include "data/index/shards/pattern.h"

namespace qat {
namespace fs = std::filesystem;
namespace {

// Beside val/, as the development kit, Kaggle, TensorFlow and Caffe name them.
constexpr std::array kUsualLabelFiles = {
    "ILSVRC2012_devkit_t12/data/ILSVRC2012_validation_ground_truth.txt", "LOC_val_solution.csv",
    "imagenet_2012_validation_synset_labels.txt", "val.txt"};

Split resolve(const fs::path& root, const DataLayout& layout, SplitRole role) {
  const bool trains = role == SplitRole::kTraining;
  const Split& given = trains ? layout.train : layout.validation;
  const char* usual_folder = trains ? "train" : "val";
  return {.images = root / (given.images.empty() ? usual_folder : given.images),
          .labels = given.labels.empty() ? "" : root / given.labels,
          .columns = layout.columns,
          .role = role,
          .case_variants = layout.case_variants};
}

// Matches a name that is one of these words, or ends in one, as seg_train and val2017 do.
std::regex names_with(const std::string& words) {
  return std::regex("(.*[_ -])?(" + words + R"()([_ -]?(\d+|set|data|images))?)",
                    std::regex::icase);
}

bool is_named_like_validation(const std::string& name) {
  static const std::regex pattern = names_with("val|valid|validation");
  return std::regex_match(name, pattern);
}

bool is_named_like_split(const std::string& name) {
  static const std::regex pattern = names_with("train|training|test|testing");
  return std::regex_match(name, pattern) || is_named_like_validation(name);
}

std::string first_folder(const fs::path& root, const auto& is_wanted) {
  std::error_code ignored;
  if (!fs::is_directory(root, ignored)) return "";
  const std::vector<std::string> folders = list_folder(root).folders;
  const auto found = std::ranges::find_if(folders, is_wanted);
  return found == folders.end() ? "" : *found;
}

Split with_usual_labels(Split split) {
  std::error_code ignored;
  const fs::path folder = (split.images / "").parent_path();
  if (!split.labels.empty() || folder.filename() != "val" || !fs::is_directory(folder, ignored)) {
    return split;
  }
  for (const char* name : kUsualLabelFiles) {
    const fs::path labels = folder.parent_path() / name;
    if (!fs::is_regular_file(labels, ignored)) continue;
    if (list_folder(folder).folders.empty()) split.labels = labels;
    break;
  }
  return split;
}

}  // namespace

Split training_split(const fs::path& root, const DataLayout& layout) {
  Split split = resolve(root, layout, SplitRole::kTraining);
  std::error_code ignored;
  if (layout.train.images.empty() && fs::is_directory(root, ignored) &&
      !fs::is_symlink(split.images, ignored) && !has_validation_split(root, layout) &&
      first_folder(root, is_named_like_split).empty()) {
    split.images = root;
  }
  return split;
}

bool has_validation_split(const fs::path& root, const DataLayout& layout) {
  std::error_code ignored;
  return !layout.validation.images.empty() || !layout.validation.labels.empty() ||
         (!root.empty() && fs::exists(fs::symlink_status(root / "val", ignored)));
}

std::string likely_validation_folder(const fs::path& root) {
  return first_folder(root, is_named_like_validation);
}

std::string likely_class_folder(const fs::path& root) {
  return first_folder(root, [&](const std::string& name) {
    return !is_named_like_split(name) && !list_under(root, name).images.empty();
  });
}

Split validation_split(const fs::path& root, const DataLayout& layout) {
  return with_usual_labels(resolve(root, layout, SplitRole::kValidation));
}

bool is_present(const Split& split) {
  if (!names_shards(split.images)) return fs::exists(split.images);
  const ShardList shards = expand_shards(split.images);
  return fs::exists(shards.folder / shards.names.front());
}

Split split_to_evaluate(const fs::path& root_or_split, const fs::path& labels,
                        const ListColumns& columns) {
  std::error_code ignored;
  const bool is_root = fs::is_directory(root_or_split / "val", ignored);
  return with_usual_labels({is_root ? root_or_split / "val" : root_or_split, labels, columns});
}

}  // namespace qat
