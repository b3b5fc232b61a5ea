#pragma once

// Finds the images that a list names.

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace qat {

class ImageFinder {
 public:
  explicit ImageFinder(std::filesystem::path list);

  // Whether it is in any folder where the list's paths might start.
  bool is_anywhere(const std::string& name);

  // Settles where they start, from the first. Throws InputError if that is in several folders.
  std::optional<std::filesystem::path> start_at(const std::string& name);

  // Its path from there, with any extension that the list leaves out. Only such a name is looked up
  // on disk: the loader reports any other missing file, which spares a million look-ups here.
  std::optional<std::string> path_of(const std::string& name);

 private:
  using Folders = std::vector<std::filesystem::path>;

  // The best of those that have `name`.
  Folders folders_with(const std::string& name);
  std::optional<std::string> look_up(const std::filesystem::path& folder, std::string name);

  std::filesystem::path list_;
  Folders likely_;  // The best first.
  Folders others_;
  std::filesystem::path start_;
  bool drops_slashes_ = false;  // The paths only look absolute, as those of Places365 do.
  // For each folder that was needed, its images by their names without extension.
  std::map<std::filesystem::path, std::unordered_multimap<std::string, std::string>> stems_;
};

}  // namespace qat
