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

void ImageFolder::add_member(std::string_view shard, std::string_view name, int64_t offset,
                             int64_t size, int64_t label) {
  add(std::string(shard).append("/").append(name), label);
  members_.push_back({shard.size(), offset, size});
}

void ImageFolder::arrange(const std::vector<int64_t>& order) {
  const auto arranged = [&]<class Values>(const Values& before) {
    Values after(before.empty() ? 0 : order.size());
    for (size_t at = 0; at < after.size(); ++at) after[at] = before[order[at]];
    return after;
  };
  path_starts_ = arranged(path_starts_);
  labels_ = arranged(labels_);
  members_ = arranged(members_);
}

void ImageFolder::relabel(ClassNames class_names, const std::vector<int64_t>& new_labels) {
  class_names_ = std::move(class_names);
  for (int32_t& label : labels_) label = static_cast<int32_t>(new_labels.at(label));
  if (std::ranges::all_of(labels_, [](int32_t label) { return label >= 0; })) return;
  std::vector<int64_t> kept;
  for (int64_t index = 0; index < size(); ++index) {
    if (labels_[index] >= 0) kept.push_back(index);
  }
  arrange(kept);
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
  arrange(order);
}

ImageFolder ImageFolder::subset(const std::vector<int64_t>& indices) const {
  ImageFolder part = *this;
  part.left_out_.clear();
  part.arrange(indices);
  return part;
}

std::string_view ImageFolder::relative_path(int64_t index) const {
  return relative_paths_.c_str() + path_starts_.at(index);
}

std::filesystem::path ImageFolder::path(int64_t index) const {
  return root_ / relative_path(index);
}

ImageFile ImageFolder::file(int64_t index) const {
  ImageFile file(path(index));
  if (members_.empty()) return file;
  const InShard& member = members_[index];
  file.shard = root_ / relative_path(index).substr(0, member.shard_length);
  file.offset = member.offset;
  file.size = member.size;
  return file;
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
