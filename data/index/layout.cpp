#include "data/index/layout.h"

#include <algorithm>
#include <array>
#include <regex>

#include "core/base/error.h"
#include "core/base/text.h"
#include "data/index/known_sets.h"
#include "data/index/listing.h"
#include "data/index/shards/pattern.h"

namespace qat {
namespace fs = std::filesystem;
namespace {

// Beside val/, as the development kit, Kaggle, TensorFlow and Caffe name them.
constexpr std::array kImageNetLabelFiles = {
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

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

std::string first_folder(const fs::path& root, const auto& is_wanted) {
  if (!is_folder(root)) return "";
  const std::vector<std::string> folders = list_folder(root).folders;
  const auto found = std::ranges::find_if(folders, is_wanted);
  return found == folders.end() ? "" : *found;
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

// Not in class folders, though perhaps in one such as Tiny ImageNet's images/.
bool is_flat(const fs::path& folder) { return list_folder(folder).folders.size() <= 1; }

// Empty unless there is just one.
fs::path only_table_in(const fs::path& folder) {
  std::vector<fs::path> tables;
  for (const fs::directory_entry& entry : entries_of(folder)) {
    const std::string name = lower_case(entry.path().filename().native());
    if (!name.starts_with('.') && (name.ends_with(".csv") || name.ends_with(".tsv")))
      tables.push_back(entry.path());
  }
  return tables.size() == 1 ? tables.front() : "";
}

// Best first. Roboflow, Tiny ImageNet and Hugging Face put theirs inside, and Kaggle beside.
std::vector<fs::path> usual_label_files(const fs::path& folder, SplitRole role, bool is_root) {
  std::string name = folder.filename();
  std::vector<fs::path> files;
  if (name == "val") {
    for (const char* file : kImageNetLabelFiles) files.push_back(folder.parent_path() / file);
  }
  files.insert(files.end(), {folder / "_classes.csv", folder / (name + "_annotations.txt"),
                             only_table_in(folder)});
  if (is_root) return files;
  if (name.ends_with("_images")) name.erase(name.rfind('_'));
  for (const char* ending : {".csv", "_labels.csv", "Labels.csv", ".txt"})
    files.push_back(folder.parent_path() / (name + ending));
  if (role == SplitRole::kTraining) files.push_back(folder.parent_path() / "labels.csv");
  return files;
}

Split with_usual_labels(Split split, bool is_root = false) {
  const fs::path folder = (split.images / "").parent_path();
  if (!split.labels.empty() || !is_folder(folder)) return split;
  const std::vector<fs::path> files = usual_label_files(folder, split.role, is_root);
  const auto found = std::ranges::find_if(files, is_file);
  if (found == files.end()) return split;
  // A validation split may well have just one class, and a list of it beside it.
  const bool is_inside = found->parent_path() == folder;
  if (is_inside ? is_flat(folder) : list_folder(folder).folders.empty()) split.labels = *found;
  return split;
}

bool is_taken(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

// With the splits that the root's own names give, where the layout gives none.
DataLayout completed(const fs::path& root, DataLayout layout) {
  if (root.empty() || !layout.validation.images.empty() || is_taken(root / "val")) return layout;
  if (is_taken(root / "train")) {
    for (const char* name : {"validation", "valid"}) {
      if (is_folder(root / name) && layout.train.images != ".") layout.validation.images = name;
    }
    return layout;
  }
  if (!layout.train.images.empty() || !layout.train.labels.empty() ||
      !layout.validation.labels.empty())
    return layout;
  if (const std::optional<DataLayout> known = known_layout(root)) {
    layout.train = known->train;
    layout.validation = known->validation;
  }
  return layout;
}

Split sharing_if_so(Split split, const fs::path& root, const DataLayout& layout) {
  const Split train = resolve(root, layout, SplitRole::kTraining);
  const Split validation = resolve(root, layout, SplitRole::kValidation);
  std::error_code ignored;
  split.shares_folder = !train.labels.empty() && !validation.labels.empty() &&
                        train.labels != validation.labels &&
                        fs::equivalent(train.images, validation.images, ignored);
  return split;
}

}  // namespace

Split training_split(const fs::path& root, const DataLayout& layout) {
  const DataLayout whole = completed(root, layout);
  Split split = resolve(root, whole, SplitRole::kTraining);
  std::error_code ignored;
  if (whole.train.images.empty() && is_folder(root) && !fs::is_symlink(split.images, ignored) &&
      !has_validation_split(root, whole) && first_folder(root, is_named_like_split).empty()) {
    split.images = root;
    return with_usual_labels(split, /*is_root=*/true);
  }
  return with_usual_labels(sharing_if_so(split, root, whole));
}

Split validation_split(const fs::path& root, const DataLayout& layout) {
  const DataLayout whole = completed(root, layout);
  return with_usual_labels(
      sharing_if_so(resolve(root, whole, SplitRole::kValidation), root, whole));
}

bool has_validation_split(const fs::path& root, const DataLayout& layout) {
  const Split named = completed(root, layout).validation;
  return !named.images.empty() || !named.labels.empty() ||
         (!root.empty() && is_taken(root / "val"));
}

void require_clear_layout(const fs::path& root, const DataLayout& layout, bool holds_out) {
  if (has_validation_split(root, layout)) return;
  const Split train = training_split(root, layout);
  if (std::error_code ignored; fs::equivalent(train.images, root, ignored)) return;
  const auto may_be_class = [&](const std::string& name) {
    return !is_named_like_split(name) && !list_under(root, name).images.empty();
  };
  const bool is_open = completed(root, layout).train.images.empty() && train.labels.empty();
  if (const std::string other = is_open ? first_folder(root, may_be_class) : ""; !other.empty()) {
    throw InputError(
        "{}: this may be a class, though a folder beside it is named like a split. If all of those "
        "are classes, set data.train: . and else name the training images with data.train",
        (root / other).string());
  }
  const std::string likely = first_folder(root, is_named_like_validation);
  if (likely.empty() || !is_present(train) || holds_out) return;
  throw InputError(
      "{}: this may be the validation split. If it is, set data.val: {}. To hold out training "
      "images, set data.val_fraction",
      (root / likely).string(), likely);
}

bool is_present(const Split& split) {
  if (!names_shards(split.images)) return fs::exists(split.images);
  const ShardList shards = expand_shards(split.images);
  return fs::exists(shards.folder / shards.names.front());
}

Split split_to_evaluate(const fs::path& root_or_split, const fs::path& labels,
                        const ListColumns& columns) {
  const DataLayout whole = completed(root_or_split, {});
  const fs::path& named = whole.validation.images;
  if (!named.empty()) {
    return with_usual_labels({root_or_split / named,
                              labels.empty() && !whole.validation.labels.empty()
                                  ? root_or_split / whole.validation.labels
                                  : labels,
                              columns});
  }
  const bool is_root = is_folder(root_or_split / "val");
  return with_usual_labels({is_root ? root_or_split / "val" : root_or_split, labels, columns});
}

}  // namespace qat
