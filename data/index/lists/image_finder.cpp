#include "data/index/lists/image_finder.h"

#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "data/index/listing.h"

namespace qat {
namespace fs = std::filesystem;
namespace {

// More folders than this beside a list are classes, and no place for all of its images.
constexpr size_t kMostOtherFolders = 32;

std::string without_slash(const std::string& name) {
  return name.substr(name.starts_with('/') ? 1 : 0);
}

}  // namespace

ImageFinder::ImageFinder(fs::path list) : list_(std::move(list)) {
  const fs::path own = list_.parent_path();
  const std::string stem = list_.stem();
  likely_ = {own,        own / stem,           own / (stem + "_images"), own / "images",
             own / "..", own / ".." / "images"};
  std::error_code ignored;
  for (const fs::directory_entry& entry : entries_of(own)) {
    if (entry.is_directory(ignored)) others_.push_back(own / entry.path().filename());
  }
  if (others_.size() > kMostOtherFolders) others_.clear();
  std::ranges::sort(others_);
}

std::optional<std::string> ImageFinder::look_up(const fs::path& folder, std::string name) {
  const fs::path path = folder / name;
  // Above the list lie other people's files, of any name.
  const bool may_be_image = has_image_extension(name) || folder.filename() != "..";
  if (std::error_code ignored; may_be_image && fs::is_regular_file(path, ignored)) return name;
  if (has_image_extension(name)) return std::nullopt;
  const auto [known, is_new] = stems_.try_emplace(path.parent_path());
  if (is_new) {
    for (const fs::directory_entry& entry : entries_of(path.parent_path())) {
      if (has_image_extension(entry.path().native()))
        known->second.emplace(entry.path().stem(), entry.path().extension());
    }
  }
  const auto [first, end] = known->second.equal_range(path.filename());
  if (first == end) return std::nullopt;
  if (std::next(first) == end) return name += first->second;
  throw InputError("{}: '{}' may be a {} or a {} file. Write each image with its extension",
                   list_.string(), name, first->second, std::next(first)->second);
}

ImageFinder::Folders ImageFinder::folders_with(const std::string& name) {
  const auto has_it = [&](const fs::path& folder) { return look_up(folder, name).has_value(); };
  if (const auto best = std::ranges::find_if(likely_, has_it); best != likely_.end())
    return {*best};
  Folders found;
  std::ranges::copy_if(others_, std::back_inserter(found), has_it);
  return found;
}

bool ImageFinder::is_anywhere(const std::string& name) {
  return !folders_with(name).empty() ||
         (name.starts_with('/') && !folders_with(without_slash(name)).empty());
}

std::optional<fs::path> ImageFinder::start_at(const std::string& name) {
  Folders found = folders_with(name);
  drops_slashes_ = found.empty();
  if (drops_slashes_) found = folders_with(without_slash(name));
  if (found.empty()) return std::nullopt;
  if (found.size() == 1) return start_ = found.front();
  throw InputError(
      "{}: '{}' is in several folders: {}. Give the right one as data.train or data.val, and this "
      "file as data.train_labels or data.val_labels",
      list_.string(), name, first_few({found.begin(), found.end()}));
}

std::optional<std::string> ImageFinder::path_of(const std::string& name) {
  std::string path = drops_slashes_ ? without_slash(name) : name;
  return has_image_extension(path) ? std::optional(path) : look_up(start_, path);
}

}  // namespace qat
