#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace qat {

// The index of one split: a folder that holds one folder a class. Images are in torchvision's
// order: by class folder, then by nested folder, then by file name, each compared as bytes.
class ImageFolder {
 public:
  // The classes are the sorted names of the sub-folders. Throws InputError if `folder` is missing,
  // or if it or one of its classes has no images.
  static ImageFolder scan(const std::filesystem::path& folder);

  // Labels are positions in `class_names`, of which `folder` may lack some. Throws InputError if
  // it is missing, has no images, or has images of another class.
  static ImageFolder scan(const std::filesystem::path& folder,
                          const std::vector<std::string>& class_names);

  [[nodiscard]] int64_t size() const { return static_cast<int64_t>(labels_.size()); }
  [[nodiscard]] std::filesystem::path path(int64_t index) const;
  [[nodiscard]] int64_t label(int64_t index) const { return labels_.at(index); }
  [[nodiscard]] const std::vector<std::string>& class_names() const { return class_names_; }

  // Of the relative paths and the labels, so it stays the same when the data set moves.
  [[nodiscard]] std::string digest() const;

 private:
  ImageFolder(std::filesystem::path root, std::vector<std::string> class_names);

  void add(const std::vector<std::string>& relative_paths, size_t label);
  [[nodiscard]] std::string_view relative_path(int64_t index) const;

  std::filesystem::path root_;
  std::vector<std::string> class_names_;
  // End to end, since a million separate std::filesystem::paths take ten times the memory.
  std::string relative_paths_;
  std::vector<size_t> path_starts_ = {0};  // One more than there are images.
  std::vector<int32_t> labels_;
};

// `root_or_split`/val if that folder exists, else `root_or_split` itself.
std::filesystem::path validation_folder(const std::filesystem::path& root_or_split);

}  // namespace qat
