#include "data/index/listing.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <map>
#include <span>
#include <utility>

#include "core/base/error.h"
#include "data/index/image_format.h"

namespace qat {
namespace fs = std::filesystem;
namespace {

// torchvision's list, and what phones save.
constexpr auto kImageExtensions =
    std::to_array<std::string_view>({".jpeg", ".jpg", ".png", ".bmp", ".webp", ".tif", ".tiff",
                                     ".ppm", ".pgm", ".heic", ".heif", ".hif", ".avif"});

constexpr auto kOtherPictureExtensions = std::to_array<std::string_view>(
    {".jxl",    ".jxr",  ".jp2", ".j2k", ".jpf", ".jpx", ".dng", ".arw", ".cr2",   ".cr3",
     ".nef",    ".orf",  ".pef", ".raf", ".raw", ".rw2", ".srw", ".dcm", ".dicom", ".nii",
     ".nii.gz", ".fits", ".exr", ".hdr", ".pfm", ".pbm", ".pnm", ".pam", ".psd",   ".xcf",
     ".svg",    ".tga",  ".pcx", ".dds", ".qoi", ".ico", ".gif", ".jfif"});

// Annotations, which may be as many as the images, and copies of images.
constexpr auto kUnopenedEndings = std::to_array<std::string_view>(
    {".txt", ".xml", ".json", ".csv", ".npy", ".cls", ".bak", ".orig", ".tmp", ".part", "~"});

constexpr auto kStrayFolders =
    std::to_array<std::string_view>({"__MACOSX", "__pycache__", "@eaDir", "#recycle", "lost+found",
                                     "$RECYCLE.BIN", "System Volume Information"});

bool ends_with_any(std::string_view name, std::span<const std::string_view> endings) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  return std::ranges::any_of(endings, [&](std::string_view ending) {
    return name.size() >= ending.size() &&
           std::ranges::equal(name.substr(name.size() - ending.size()), ending, {}, lower);
  });
}

bool is_stray(std::string_view name) {
  return name.starts_with('.') || std::ranges::find(kStrayFolders, name) != kStrayFolders.end();
}

// For a file without an image's extension.
void sort_by_content(const fs::path& file, std::string name, Listing& listing) {
  std::string start(kSignatureBytes, '\0');
  std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  if (format_of(start) != ImageFormat::kUnknown) {
    listing.images.push_back(std::move(name));
  } else if (is_tiff(start) || ends_with_any(name, kOtherPictureExtensions)) {
    listing.other_pictures.push_back(std::move(name));
  }
}

using ListingsByFolder = std::map<std::string, Listing>;

// `prefix` is empty or ends in a slash.
void walk(const fs::path& root, const std::string& prefix, std::vector<fs::path> ancestors,
          ListingsByFolder& found) {
  const fs::path path = root / prefix;
  const auto is_this_folder = [&](const fs::path& ancestor) {
    std::error_code ignored;
    return fs::equivalent(ancestor, path, ignored);
  };
  if (std::ranges::any_of(ancestors, is_this_folder)) return;
  ancestors.push_back(path);
  Listing listing = list_folder(path.parent_path());
  for (std::string& name : listing.images) name.insert(0, prefix);
  for (std::string& name : listing.other_pictures) name.insert(0, prefix);
  for (const std::string& name : listing.folders) walk(root, prefix + name + '/', ancestors, found);
  // Without the slash, which would sort "a/b/" after "a/b-c/".
  found[prefix.substr(0, prefix.rfind('/'))] = std::move(listing);
}

}  // namespace

bool has_image_extension(std::string_view name) { return ends_with_any(name, kImageExtensions); }

std::vector<fs::directory_entry> entries_of(const fs::path& folder) {
  std::vector<fs::directory_entry> entries;
  std::error_code error;
  for (fs::directory_iterator at(folder.empty() ? "." : folder, error);
       !error && at != fs::directory_iterator(); at.increment(error)) {
    entries.push_back(*at);
  }
  return entries;
}

Listing list_folder(const fs::path& folder) {
  Listing listing;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string& path = entry->path().native();
    std::string name = path.substr(path.rfind('/') + 1);
    if (is_stray(name)) continue;
    const bool named_as_image = has_image_extension(name);
    std::error_code unreachable;
    // Following a million links would take longer than all the rest. A broken one is a bad image.
    if (named_as_image && (entry->is_symlink(unreachable) || entry->is_regular_file(unreachable))) {
      listing.images.push_back(std::move(name));
      continue;
    }
    if (entry->is_directory(unreachable)) {
      listing.folders.push_back(std::move(name));
    } else if (unreachable && !entry->path().has_extension()) {
      // Passing over a link to a disk that is not mounted would silently drop a class.
      throw InputError("{}: cannot follow this link: {}. Mount its disk, or repair it", path,
                       unreachable.message());
    } else if (!ends_with_any(name, kUnopenedEndings) && entry->is_regular_file(unreachable)) {
      sort_by_content(entry->path(), std::move(name), listing);
    }
  }
  if (error) {
    throw InputError("{}: cannot read this folder: {}. Check the path and its permissions",
                     folder.string(), error.message());
  }
  std::ranges::sort(listing.folders);
  std::ranges::sort(listing.images);
  std::ranges::sort(listing.other_pictures);
  return listing;
}

Listing list_under(const fs::path& root, const std::string& folder) {
  ListingsByFolder found;
  if (folder.empty()) {
    walk(root, "", {}, found);
  } else {
    walk(root, folder + '/', {root}, found);
  }
  Listing all;
  for (auto& [name, listing] : found) {
    std::ranges::move(listing.images, std::back_inserter(all.images));
    std::ranges::move(listing.other_pictures, std::back_inserter(all.other_pictures));
  }
  return all;
}

}  // namespace qat
