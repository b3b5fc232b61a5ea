#include "data/image_folder.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <utility>

#include "core/base/digest.h"
#include "core/base/error.h"

namespace qat {
namespace fs = std::filesystem;
namespace {

// torchvision's list.
constexpr auto kImageExtensions = std::to_array<std::string_view>(
    {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm"});

bool has_image_extension(std::string_view name) {
  std::string extension(name.substr(std::min(name.rfind('.'), name.size())));
  for (char& letter : extension) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return std::ranges::find(kImageExtensions, extension) != kImageExtensions.end();
}

// The names directly inside one folder, sorted.
struct Listing {
  std::vector<std::string> folders;
  std::vector<std::string> images;
};

Listing list_folder(const fs::path& folder) {
  Listing listing;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    std::string name = entry->path().filename().string();
    if (name.starts_with('.')) continue;
    const bool image = has_image_extension(name);
    std::error_code unreachable;
    if (image && entry->is_regular_file(unreachable)) {
      listing.images.push_back(std::move(name));
    } else if (entry->is_directory(unreachable)) {
      listing.folders.push_back(std::move(name));
    } else if (unreachable && (image || !entry->path().has_extension())) {
      // Passing over a link to a disk that is not mounted would silently drop images or a class.
      throw InputError("{}: cannot follow this link: {}. Repair or remove it",
                       entry->path().string(), unreachable.message());
    }
  }
  if (error) {
    throw InputError("{}: cannot read this folder: {}. Check the path and its permissions",
                     folder.string(), error.message());
  }
  std::ranges::sort(listing.folders);
  std::ranges::sort(listing.images);
  return listing;
}

using ImagesByFolder = std::map<std::string, std::vector<std::string>>;

// Walks `root`/`folder`, but not into a link back to one of its `ancestors`.
void walk(const fs::path& root, const std::string& folder, std::vector<fs::path> ancestors,
          ImagesByFolder& found) {
  const fs::path path = root / folder;
  const auto is_this_folder = [&](const fs::path& ancestor) {
    std::error_code ignored;
    return fs::equivalent(ancestor, path, ignored);
  };
  if (std::ranges::any_of(ancestors, is_this_folder)) return;
  ancestors.push_back(path);
  Listing listing = list_folder(path);
  found[folder] = std::move(listing.images);
  for (const std::string& name : listing.folders) {
    walk(root, fmt::format("{}/{}", folder, name), ancestors, found);
  }
}

// Relative to `root`.
std::vector<std::string> images_of_class(const fs::path& root, const std::string& class_name) {
  ImagesByFolder found;
  walk(root, class_name, {root}, found);
  std::vector<std::string> paths;
  for (const auto& [folder, names] : found) {
    for (const std::string& name : names) paths.push_back(fmt::format("{}/{}", folder, name));
  }
  return paths;
}

[[noreturn]] void reject_split(const fs::path& folder, std::string_view problem) {
  throw InputError("{}: {}. It must hold one folder a class, such as {}", folder.string(), problem,
                   (folder / "cat" / "1.jpg").string());
}

std::vector<std::string> class_folders(const fs::path& folder) {
  std::error_code error;
  const fs::file_status status = fs::status(folder, error);
  if (status.type() == fs::file_type::not_found) reject_split(folder, "there is no such folder");
  if (!error && !fs::is_directory(status)) reject_split(folder, "this is a file, not a folder");
  Listing listing = list_folder(folder);
  if (listing.folders.empty()) {
    reject_split(folder, listing.images.empty() ? "this folder has no images"
                                                : "the images here are not in class folders");
  }
  return std::move(listing.folders);
}

std::string first_few(const std::vector<std::string>& names) {
  constexpr ptrdiff_t kShown = 5;
  const auto end = names.begin() + std::min(kShown, std::ssize(names));
  return fmt::format("{}{}", fmt::join(names.begin(), end, ", "),
                     end == names.end() ? "" : ", ...");
}

}  // namespace

ImageFolder::ImageFolder(fs::path root, std::vector<std::string> class_names)
    : root_(std::move(root)), class_names_(std::move(class_names)) {}

ImageFolder ImageFolder::scan(const fs::path& folder) {
  ImageFolder index(folder, class_folders(folder));
  for (size_t label = 0; label < index.class_names_.size(); ++label) {
    const std::string& name = index.class_names_[label];
    const std::vector<std::string> paths = images_of_class(folder, name);
    if (paths.empty()) {
      throw InputError("{}: this class folder has no images. Remove it, or add some ({})",
                       (folder / name).string(), fmt::join(kImageExtensions, ", "));
    }
    index.add(paths, label);
  }
  return index;
}

ImageFolder ImageFolder::scan(const fs::path& folder, const std::vector<std::string>& class_names) {
  std::map<std::string_view, size_t> labels;
  for (size_t label = 0; label < class_names.size(); ++label) {
    labels.emplace(class_names[label], label);
  }
  ImageFolder index(folder, class_names);
  for (const std::string& name : class_folders(folder)) {
    const std::vector<std::string> paths = images_of_class(folder, name);
    if (paths.empty()) continue;
    const auto known = labels.find(name);
    if (known == labels.end()) {
      throw InputError(
          "{}: '{}' is not one of the {} training classes ({}). Rename or remove this folder",
          (folder / name).string(), name, class_names.size(), first_few(class_names));
    }
    index.add(paths, known->second);
  }
  if (index.size() == 0) reject_split(folder, "this folder has no images");
  return index;
}

void ImageFolder::add(const std::vector<std::string>& relative_paths, size_t label) {
  for (const std::string& relative : relative_paths) {
    relative_paths_ += relative;
    path_starts_.push_back(relative_paths_.size());
    labels_.push_back(static_cast<int32_t>(label));
  }
}

std::string_view ImageFolder::relative_path(int64_t index) const {
  const size_t start = path_starts_.at(index);
  return std::string_view(relative_paths_).substr(start, path_starts_.at(index + 1) - start);
}

fs::path ImageFolder::path(int64_t index) const { return root_ / relative_path(index); }

std::string ImageFolder::digest() const {
  Digest digest;
  for (int64_t index = 0; index < size(); ++index) digest.add(relative_path(index));
  return digest.add(labels_.data(), labels_.size() * sizeof(int32_t)).hex();
}

fs::path validation_folder(const fs::path& root_or_split) {
  std::error_code ignored;
  return fs::is_directory(root_or_split / "val", ignored) ? root_or_split / "val" : root_or_split;
}

}  // namespace qat
