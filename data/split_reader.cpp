#include "data/split_reader.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>

#include "core/base/error.h"
#include "data/devkit.h"
#include "data/label_file.h"
#include "data/listing.h"

namespace qat {
namespace fs = std::filesystem;
namespace {

constexpr const char* kRowFormat = "Each line must be an image and its class, as in 'a/1.jpg cat'";

[[noreturn]] void reject_folder(const fs::path& folder, std::string_view problem) {
  throw InputError(
      "{}: {}. It must hold one folder a class, such as {}, or come with a label file "
      "(data.train_labels, data.val_labels)",
      folder.string(), problem, (folder / "cat" / "1.jpg").string());
}

RawSplit read_class_folders(const fs::path& folder) {
  const Listing listing = list_folder(folder);
  RawSplit split = {ImageFolder(folder)};
  for (const std::string& name : listing.folders) {
    const std::vector<std::string> paths = images_under(folder, name);
    for (const std::string& path : paths) split.images.add(path, std::ssize(split.labels));
    split.labels.push_back({name, folder / name, std::ssize(paths)});
  }
  if (split.images.size() == 0) {
    reject_folder(folder, listing.images.empty() ? "this folder has no images"
                                                 : "the images here are not in class folders");
  }
  return split;
}

// Gathers a split whose labels come from the rows of `file`.
class RowCollector {
 public:
  RowCollector(const fs::path& root, fs::path file)
      : split_{.images = ImageFolder(root), .may_be_numbers = true}, file_(std::move(file)) {}

  void add(std::string_view path, const std::string& label, int64_t line) {
    const auto [known, is_new] = positions_.try_emplace(label, std::ssize(split_.labels));
    if (is_new) split_.labels.push_back({label, fmt::format("{}:{}", file_.string(), line)});
    ++split_.labels[known->second].images;
    split_.images.add(path, known->second);
  }

  RawSplit finish() {
    split_.images.sort_by_path();
    return std::move(split_);
  }

 private:
  RawSplit split_;
  fs::path file_;
  std::unordered_map<std::string, int64_t> positions_;
};

// The list's own folder, or for train.txt the train/ beside it.
std::optional<fs::path> folder_with(const fs::path& list, const std::string& image) {
  for (const fs::path& folder : {list.parent_path(), list.parent_path() / list.stem()}) {
    std::error_code ignored;
    if (fs::is_regular_file(folder / image, ignored)) return folder;
  }
  return std::nullopt;
}

RawSplit read_list(const fs::path& list) {
  std::optional<RowCollector> rows;
  bool may_be_header = true;
  bool labels_are_folders = true;
  for_each_row(list, [&](LabelRow& row) {
    if (!rows) {
      const std::optional<fs::path> root = folder_with(list, row.name);
      if (!root && std::exchange(may_be_header, false) && !has_image_extension(row.name)) return;
      if (!root) {
        throw InputError(
            "{}:{}: there is no image '{}'. {}, with a path that is absolute or starts at the "
            "list's folder",
            list.string(), row.line, row.name, kRowFormat);
      }
      rows.emplace(*root, list);
      labels_are_folders = row.label.empty();
    }
    if (labels_are_folders) row.label = fs::path(row.name).parent_path().filename();
    if (row.label.empty()) {
      throw InputError("{}:{}: '{}' has no class. {}", list.string(), row.line, row.name,
                       kRowFormat);
    }
    rows->add(row.name, row.label, row.line);
  });
  if (!rows) throw InputError("{}: this list has no images. {}", list.string(), kRowFormat);
  RawSplit split = rows->finish();
  split.may_be_numbers = !labels_are_folders;
  return split;
}

// The development kit counts classes from 1 in an order of its own, which looks like any other.
void name_devkit_labels(const fs::path& file, std::vector<LabelRow>& rows) {
  const auto is_positive = [](const LabelRow& row) { return class_number(row.label) > 0; };
  if (!std::ranges::all_of(rows, is_positive)) return;
  const fs::path meta_file = file.parent_path() / "meta.mat";
  if (!fs::exists(meta_file)) {
    throw InputError(
        "{}: these numbers have no 0, so they may be those of ImageNet's development kit. Put its "
        "meta.mat beside this file, or start each line with its image",
        file.string());
  }
  const ClassNames ids = read_devkit_classes(meta_file);
  for (LabelRow& row : rows) {
    const int64_t number = class_number(row.label);
    if (number > std::ssize(ids)) {
      throw InputError("{}:{}: {} has no class {}. Take both files from one development kit",
                       file.string(), row.line, meta_file.string(), number);
    }
    row.label = ids[number - 1];
  }
}

// For a file of labels alone, which follow the images' order.
void pair_in_order(const Split& split, const std::vector<std::string>& paths,
                   std::vector<LabelRow>& rows) {
  if (rows.size() != paths.size()) {
    throw InputError(
        "{}: it has {} labels, but {} has {} images. Add what is missing, or start each "
        "line with its image",
        split.labels.string(), rows.size(), split.images.string(), paths.size());
  }
  for (size_t at = 0; at < rows.size(); ++at) {
    rows[at].label = std::exchange(rows[at].name, paths[at]);
  }
  name_devkit_labels(split.labels, rows);
}

// Finds an image's row by its path or its file name, with or without the extension.
class RowFinder {
 public:
  RowFinder(const fs::path& file, const std::vector<LabelRow>& rows) {
    for (const LabelRow& row : rows) {
      const auto [first, is_new] = by_path_.emplace(row.name, &row);
      if (!is_new && first->second->label != row.label) {
        throw InputError("{}:{}: '{}' is '{}' here and '{}' on line {}. Remove one of the lines",
                         file.string(), row.line, row.name, row.label, first->second->label,
                         first->second->line);
      }
    }
  }

  [[nodiscard]] const LabelRow* find(std::string_view path) const {
    for (const std::string_view name : {path, path.substr(path.rfind('/') + 1)}) {
      for (const std::string_view key : {name, name.substr(0, name.rfind('.'))}) {
        if (const auto row = by_path_.find(key); row != by_path_.end()) return row->second;
      }
    }
    return nullptr;
  }

 private:
  std::unordered_map<std::string_view, const LabelRow*> by_path_;
};

RawSplit read_labelled_folder(const Split& split, const ProblemHandler& on_problem) {
  const std::vector<std::string> paths = images_under(split.images, "");
  if (paths.empty()) reject_folder(split.images, "this folder has no images");
  std::vector<LabelRow> rows;
  for_each_row(split.labels, [&](LabelRow& row) { rows.push_back(std::move(row)); });
  const auto is_label_alone = [](const LabelRow& row) {
    return row.label.empty() && !has_image_extension(row.name);
  };
  if (std::ranges::all_of(rows, is_label_alone)) pair_in_order(split, paths, rows);

  // Lists often start their paths at the data set's root.
  const std::string own_folder = (split.images / "").parent_path().filename().string() + '/';
  const RowFinder finder(split.labels, rows);
  RowCollector collector(split.images, split.labels);
  for (const std::string& path : paths) {
    const LabelRow* row = finder.find(path);
    if (row == nullptr) row = finder.find(own_folder + path);
    if (row != nullptr && !row->label.empty()) {
      collector.add(path, row->label, row->line);
    } else {
      on_problem(fmt::format("{}: {} gives this image no class. {}", (split.images / path).string(),
                             split.labels.string(), kRowFormat));
    }
  }
  return collector.finish();
}

}  // namespace

RawSplit read_split(const Split& split, const ProblemHandler& on_problem) {
  std::error_code error;
  const fs::file_status status = fs::status(split.images, error);
  if (status.type() == fs::file_type::not_found) {
    reject_folder(split.images, "there is no such folder or list");
  }
  if (error || fs::is_directory(status)) {
    return split.labels.empty() ? read_class_folders(split.images)
                                : read_labelled_folder(split, on_problem);
  }
  if (!split.labels.empty() || has_image_extension(split.images.string())) {
    reject_folder(split.images, "this is a file, not a folder");
  }
  return read_list(split.images);
}

}  // namespace qat
