#pragma once

// What a folder holds, without the strays that archivers and file managers leave in it.

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace qat {

// Why each of a Listing's other_pictures is left out.
inline constexpr const char* kOtherKind =
    "this kind of file is not read. Convert it to JPEG or PNG";

// In any letter case.
bool has_image_extension(std::string_view name);

// All of them, strays too, in any order. None if the folder cannot be read.
std::vector<std::filesystem::directory_entry> entries_of(const std::filesystem::path& folder);

// The names directly inside one folder, sorted as bytes.
struct Listing {
  std::vector<std::string> folders;
  std::vector<std::string> images;
  std::vector<std::string> other_pictures;  // Of kinds that are not read, such as raw files.
};

// A file counts as an image by its extension, so that a damaged one is noticed and not dropped, or
// else by its first bytes. Throws InputError if the folder cannot be read.
Listing list_folder(const std::filesystem::path& folder);

// The files at any depth in `root`/`folder`, relative to `root`, in torchvision's order: by folder,
// then by name. `folder` may be empty. Links are followed, but not in circles.
Listing list_under(const std::filesystem::path& root, const std::string& folder);

}  // namespace qat
