#include "data/index/split_reader.h"

#include <algorithm>
#include <array>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "core/base/error.h"
#include "data/index/devkit.h"
#include "data/index/known_sets.h"
#include "data/index/listing.h"
#include "data/index/lists/image_finder.h"
#include "data/index/lists/label_file.h"
#include "data/index/shards/pattern.h"
#include "data/index/shards/samples.h"
#include "data/index/spelling.h"

namespace qat {
namespace fs = std::filesystem;
namespace {

constexpr const char* kRowFormat = "Each line must be an image and its class, as in 'a/1.jpg cat'";
constexpr const char* kInNoClass =
    "it lies beside the class folders. If a file has its class, name that in data.train_labels or "
    "data.val_labels";

[[noreturn]] void reject_folder(const fs::path& folder, std::string_view problem) {
  throw InputError(
      "{}: {}. It must hold one folder a class, such as {}, or come with a label file "
      "(data.train_labels, data.val_labels). For shards, set data.train and data.val as in "
      "a-{{000..146}}.tar",
      folder.string(), problem, (folder / "cat" / "1.jpg").string());
}

[[noreturn]] void reject_imageless(const fs::path& folder, const Listing& listing) {
  if (listing.other_pictures.empty()) reject_folder(folder, "this folder has no images");
  throw InputError("{}: {}", (folder / listing.other_pictures.front()).string(), kOtherKind);
}

RawSplit read_class_folders(const fs::path& folder) {
  const Listing top = list_folder(folder);
  RawSplit split = {ImageFolder(folder)};
  for (const std::string& name : top.images) split.images.leave_out({folder / name, kInNoClass});
  for (const std::string& name : top.other_pictures) {
    split.images.leave_out({folder / name, kOtherKind});
  }
  for (const std::string& name : top.folders) {
    const Listing inside = list_under(folder, name);
    for (const std::string& path : inside.images) split.images.add(path, std::ssize(split.labels));
    for (const std::string& path : inside.other_pictures) {
      split.images.leave_out({folder / path, kOtherKind});
    }
    split.labels.push_back(
        {name, folder / name, std::ssize(inside.images) + std::ssize(inside.other_pictures)});
  }
  if (split.images.size() > 0) return split;
  if (!top.images.empty()) reject_folder(folder, "the images here are not in class folders");
  reject_imageless(folder, list_under(folder, ""));
}

// The parts of a list that a split would take, best first.
std::array<Part, 3> parts_for(SplitRole role) {
  if (role == SplitRole::kTraining) return {Part::kTraining, Part::kValidation, Part::kTest};
  return {Part::kValidation, Part::kTest, Part::kTraining};
}

// Gathers a split whose labels come from the rows of `file`. It keeps the rows of one part: the
// best for its role that it has met.
class RowCollector {
 public:
  RowCollector(fs::path root, fs::path file, SplitRole role)
      : root_(std::move(root)), file_(std::move(file)), parts_(parts_for(role)) {}

  // Whether rows of `part` are kept. A better part than the one so far starts the split anew.
  bool takes(Part part) {
    const int64_t rank = std::ranges::find(parts_, part) - parts_.begin();
    if (rank < rank_) kept_ = {.split = {ImageFolder(root_)}};
    rank_ = std::min(rank, rank_);
    return rank == rank_;
  }

  void add(std::string_view path, const std::string& label, int64_t line) {
    std::vector<Label>& labels = kept_.split.labels;
    const auto [known, is_new] = kept_.positions.try_emplace(label, std::ssize(labels));
    if (is_new) labels.push_back({label, fmt::format("{}:{}", file_.string(), line)});
    ++labels[known->second].images;
    kept_.split.images.add(path, known->second);
  }

  void add_problem(std::string message) { kept_.problems.push_back(std::move(message)); }

  RawSplit finish(const ProblemHandler& on_problem) {
    std::ranges::for_each(kept_.problems, on_problem);
    kept_.split.images.sort_by_path();
    kept_.split.may_be_numbers = true;
    return std::move(kept_.split);
  }

 private:
  struct Kept {
    RawSplit split;
    std::unordered_map<std::string, int64_t> positions;
    std::vector<std::string> problems;
  };

  fs::path root_;
  fs::path file_;
  std::array<Part, 3> parts_;
  int64_t rank_ = std::ssize(parts_);
  Kept kept_ = {.split = {ImageFolder(root_)}};
};

RawSplit collect_known_list(const KnownList& known, const fs::path& file, SplitRole role,
                            const ProblemHandler& on_problem) {
  RowCollector rows(known.folder, file, role);
  for (const LabelRow& row : known.rows) {
    if (rows.takes(row.part)) rows.add(row.name, row.label.value_or(""), row.line);
  }
  return rows.finish(on_problem);
}

RawSplit read_list(const Split& split, const ProblemHandler& on_problem) {
  const fs::path& list = split.images;
  ImageFinder finder(list);
  const auto is_there = [&](const std::string& name) { return finder.is_anywhere(name); };
  std::optional<RowCollector> rows;
  bool labels_are_folders = true;
  for_each_row(list, split.columns, is_there, [&](LabelRow& row) {
    if (const std::optional<fs::path> root = rows ? std::nullopt : finder.start_at(row.name)) {
      rows.emplace(*root, list, split.role);
      labels_are_folders = !row.label;
    }
    const std::optional<std::string> path = rows ? finder.path_of(row.name) : std::nullopt;
    if (!rows || !path) {
      throw InputError("{}:{}: there is no image '{}'. {}", list.string(), row.line, row.name,
                       is_utf8(row.name) ? fmt::format("{}, with a path that is absolute or starts "
                                                       "at the list's folder or at one in that",
                                                       kRowFormat)
                                         : "Save the list as UTF-8");
    }
    if (labels_are_folders && row.label) {
      throw InputError("{}:{}: this line has a class, and the first has none. {}", list.string(),
                       row.line, kRowFormat);
    }
    if (!rows->takes(row.part)) return;
    const std::string label = labels_are_folders
                                  ? fs::path(row.name).parent_path().filename().string()
                                  : row.label.value_or("");
    if (label.empty()) {
      rows->add_problem(fmt::format("{}:{}: '{}' has no class. {}", list.string(), row.line,
                                    row.name, kRowFormat));
    } else {
      rows->add(*path, label, row.line);
    }
  });
  if (!rows) throw InputError("{}: this list has no images. {}", list.string(), kRowFormat);
  RawSplit raw = rows->finish(on_problem);
  raw.may_be_numbers = !labels_are_folders;
  return raw;
}

// ImageNet's development kit counts classes from 1, in an order that models do not use. Its numbers
// look like any others, so numbers with no 0 among them are turned into the kit's WordNet IDs.
void name_devkit_labels(const fs::path& file, std::vector<LabelRow>& rows) {
  const auto is_positive = [](const LabelRow& row) { return class_number(row.name) > 0; };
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
    const int64_t number = class_number(row.name);
    if (number > std::ssize(ids)) {
      throw InputError("{}:{}: {} has no class {}. Take both files from one development kit",
                       file.string(), row.line, meta_file.string(), number);
    }
    row.name = ids[number - 1];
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
  name_devkit_labels(split.labels, rows);
  for (size_t at = 0; at < rows.size(); ++at) {
    rows[at].label = std::exchange(rows[at].name, paths[at]);
  }
}

// Finds an image's row by its path or its file name, with or without the extension. Parts may use
// the same names, each for its own folder.
class RowFinder {
 public:
  RowFinder(const Split& split, const std::vector<LabelRow>& rows)
      : role_(split.role),
        own_folder_((split.images / "").parent_path().filename().string() + '/') {
    for (const LabelRow& row : rows) {
      const auto [first, is_new] =
          by_path_.at(static_cast<size_t>(row.part)).emplace(row.name, &row);
      if (!is_new && first->second->label != row.label) {
        throw InputError("{}:{}: '{}' is '{}' here and '{}' on line {}. Remove one of the lines",
                         split.labels.string(), row.line, row.name, row.label.value_or(""),
                         first->second->label.value_or(""), first->second->line);
      }
    }
  }

  [[nodiscard]] const LabelRow* find(std::string_view path) const {
    // Lists often start their paths at the data set's root.
    const std::string from_root = own_folder_ + std::string(path);
    for (const std::string_view name :
         {path, path.substr(path.rfind('/') + 1), std::string_view(from_root)}) {
      for (const std::string_view key : {name, name.substr(0, name.rfind('.'))}) {
        for (const Part part : parts_for(role_)) {
          const auto& rows = by_path_.at(static_cast<size_t>(part));
          if (const auto row = rows.find(key); row != rows.end()) return row->second;
        }
      }
    }
    return nullptr;
  }

 private:
  SplitRole role_;
  std::string own_folder_;
  std::array<std::unordered_map<std::string_view, const LabelRow*>, 3> by_path_;
};

std::vector<LabelRow> read_rows(const Split& split, const std::vector<std::string>& paths) {
  std::unordered_set<std::string_view> stems;
  for (const std::string_view path : paths) {
    const std::string_view name = path.substr(path.rfind('/') + 1);
    stems.insert(name.substr(0, name.rfind('.')));
  }
  const auto is_there = [&](const std::string& name) {
    std::error_code ignored;
    return stems.contains(name) || fs::is_regular_file(split.images / name, ignored);
  };
  std::vector<LabelRow> rows;
  for_each_row(split.labels, split.columns, is_there,
               [&](LabelRow& row) { rows.push_back(std::move(row)); });
  const auto is_label_alone = [](const LabelRow& row) {
    return !row.label && !has_image_extension(row.name);
  };
  if (std::ranges::all_of(rows, is_label_alone)) pair_in_order(split, paths, rows);
  return rows;
}

void require_all_found(const Split& split, const std::vector<LabelRow>& rows,
                       const std::unordered_set<std::string_view>& found,
                       const ProblemHandler& on_problem) {
  if (rows.empty())
    throw InputError("{}: this list has no images. {}", split.labels.string(), kRowFormat);
  for (const LabelRow& row : rows) {
    if (found.contains(row.name)) continue;
    on_problem(fmt::format("{}:{}: there is no image '{}' in {}. Correct the line",
                           split.labels.string(), row.line, row.name, split.images.string()));
  }
}

RawSplit read_labelled_folder(const Split& split, const ProblemHandler& on_problem) {
  const Listing listing = list_under(split.images, "");
  if (listing.images.empty()) reject_imageless(split.images, listing);
  const std::vector<LabelRow> rows = read_rows(split, listing.images);
  const RowFinder finder(split, rows);
  std::unordered_set<std::string_view> found;
  RowCollector collector(split.images, split.labels, split.role);
  for (const std::string& path : listing.images) {
    const auto problem = [&] {
      return fmt::format(
          "{}: {} gives this image no class. {}. To use only the images that it lists, give it in "
          "place of the folder",
          (split.images / path).string(), split.labels.string(), kRowFormat);
    };
    const LabelRow* row = finder.find(path);
    if (row == nullptr && !split.shares_folder) on_problem(problem());
    if (row != nullptr && split.shares_folder) found.insert(row->name);
    if (row == nullptr || !collector.takes(row->part)) continue;
    if (row->label && !row->label->empty()) {
      collector.add(path, *row->label, row->line);
    } else {
      collector.add_problem(problem());
    }
  }
  RawSplit raw = collector.finish(on_problem);
  if (split.shares_folder) require_all_found(split, rows, found, on_problem);
  for (const std::string& path : listing.other_pictures) {
    raw.images.leave_out({split.images / path, kOtherKind});
  }
  return raw;
}

}  // namespace

RawSplit read_split(const Split& split, const ProblemHandler& on_problem,
                    const ProgressHandler& on_progress) {
  std::error_code error;
  const fs::file_status status = fs::status(split.images, error);
  if (names_shards(split.images) && !fs::is_directory(status)) {
    if (split.labels.empty()) return read_shards(split.images, on_progress);
    throw InputError("{}: shards hold their own classes. Leave out the label file {}",
                     split.images.string(), split.labels.string());
  }
  if (status.type() == fs::file_type::not_found) {
    reject_folder(split.images, split.images.filename() == "train"
                                    ? "there is no such folder or list. data.train names another"
                                    : "there is no such folder or list");
  }
  const fs::path& file = split.labels.empty() ? split.images : split.labels;
  if (const std::optional<KnownList> known = read_known_list(file))
    return collect_known_list(*known, file, split.role, on_problem);
  if (error || fs::is_directory(status)) {
    return split.labels.empty() ? read_class_folders(split.images)
                                : read_labelled_folder(split, on_problem);
  }
  if (!split.labels.empty() || has_image_extension(split.images.string())) {
    reject_folder(split.images, "this is a file, not a folder");
  }
  return read_list(split, on_problem);
}

}  // namespace qat
