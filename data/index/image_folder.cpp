#include "data/index/image_folder.h"

#include <algorithm>
#include <numeric>

#include "core/base/digest.h"

namespace qat {

void ImageFolder::add(std::string_view relative_path, int64_t label) {
  path_starts_.push_back(relative_paths_.size());
  relative_paths_.append(relative_path).push_back('\0');
  labels_.push_back(static_cast<int32_t>(label));
}

void ImageFolder::relabel(ClassNames class_names, const std::vector<int64_t>& new_labels) {
  class_names_ = std::move(class_names);
  size_t kept = 0;
  for (size_t index = 0; index < labels_.size(); ++index) {
    const int64_t label = new_labels.at(labels_[index]);
    if (label < 0) continue;
    path_starts_[kept] = path_starts_[index];
    labels_[kept++] = static_cast<int32_t>(label);
  }
  path_starts_.resize(kept);
  labels_.resize(kept);
}

void ImageFolder::keep_classes(const std::vector<int64_t>& labels) {
  ClassNames names;
  std::vector<int64_t> new_labels(class_names_.size(), -1);
  for (const int64_t label : labels) {
    new_labels.at(label) = std::ssize(names);
    names.push_back(class_names_[label]);
  }
  relabel(std::move(names), new_labels);
}

void ImageFolder::sort_by_path() {
  std::vector<int64_t> order(size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [this](int64_t index) { return relative_path(index); });
  const auto arrange = [&](auto& values) {
    const auto before = values;
    std::ranges::transform(order, values.begin(), [&](int64_t index) { return before[index]; });
  };
  arrange(path_starts_);
  arrange(labels_);
}

std::string_view ImageFolder::relative_path(int64_t index) const {
  return relative_paths_.c_str() + path_starts_.at(index);
}

std::filesystem::path ImageFolder::path(int64_t index) const {
  return root_ / relative_path(index);
}

std::vector<int64_t> ImageFolder::images_per_class() const {
  std::vector<int64_t> counts(class_names_.size());
  for (const int32_t label : labels_) ++counts.at(label);
  return counts;
}

std::string ImageFolder::digest() const {
  Digest digest;
  for (int64_t index = 0; index < size(); ++index) digest.add(relative_path(index));
  return digest.add(labels_.data(), labels_.size() * sizeof(int32_t)).hex();
}

}  // namespace qat
