#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "data/index/class_list.h"
#include "data/index/image_file.h"

namespace qat {

struct BadFile {
  std::filesystem::path path;
  std::string reason;
};

// The index of one split: the paths of its images, relative to one folder, and their labels.
class ImageFolder {
 public:
  explicit ImageFolder(std::filesystem::path root) : root_(std::move(root)) {}

  void add(std::string_view relative_path, int64_t label);

  // For an image in a shard. A split has only such images, or none.
  void add_member(std::string_view shard, std::string_view name, int64_t offset, int64_t size,
                  int64_t label);

  // Notes a picture that belongs to the split and cannot be used. It gets no index.
  void leave_out(BadFile file) { left_out_.push_back(std::move(file)); }

  // Label i becomes `new_labels`[i]. Images whose label becomes negative are dropped.
  void relabel(ClassNames class_names, const std::vector<int64_t>& new_labels);

  // Keeps the classes at `labels`, in that order, and their images.
  void keep_classes(const std::vector<int64_t>& labels);

  void sort_by_path();

  // The images at these indices, in this order, with all the classes. It has left none out.
  [[nodiscard]] ImageFolder subset(const std::vector<int64_t>& indices) const;

  [[nodiscard]] int64_t size() const { return static_cast<int64_t>(labels_.size()); }
  [[nodiscard]] std::filesystem::path path(int64_t index) const;
  [[nodiscard]] ImageFile file(int64_t index) const;
  [[nodiscard]] std::string_view relative_path(int64_t index) const;
  [[nodiscard]] int64_t label(int64_t index) const { return labels_.at(index); }
  [[nodiscard]] const ClassNames& class_names() const { return class_names_; }
  [[nodiscard]] std::vector<int64_t> images_per_class() const;
  [[nodiscard]] const std::vector<BadFile>& left_out() const { return left_out_; }

  // Of the relative paths and the labels, so it stays the same when the data set moves.
  [[nodiscard]] std::string digest() const;

 private:
  struct InShard {
    size_t shard_length;  // Of the start of the image's path.
    int64_t offset;
    int64_t size;
  };

  // Keeps the images at these indices, in this order.
  void arrange(const std::vector<int64_t>& order);

  std::filesystem::path root_;
  ClassNames class_names_;
  // End to end, each with a final NUL, since a million separate std::filesystem::paths take ten
  // times the memory.
  std::string relative_paths_;
  std::vector<size_t> path_starts_;
  std::vector<int32_t> labels_;
  std::vector<InShard> members_;
  std::vector<BadFile> left_out_;
};

}  // namespace qat
