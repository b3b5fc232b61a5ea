#include "core/io/tensor_files/stored_tensor.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/base/error.h"

namespace qat {

StoredTensor::StoredTensor(std::string_view name, const StoredType& type, std::string_view bytes,
                           std::vector<int64_t> shape, std::vector<int64_t> strides,
                           std::shared_ptr<const std::string> owner)
    : type_(type),
      bytes_(bytes),
      shape_(std::move(shape)),
      strides_(std::move(strides)),
      owner_(std::move(owner)) {
  const auto impossible = [&] {
    return InputError("'{}' has an impossible shape", brief_name(name));
  };
  if (shape_.size() > kMaxDimensions) {
    throw InputError("'{}' has more than {} dimensions", brief_name(name), kMaxDimensions);
  }
  if (!strides_.empty() && strides_.size() != shape_.size()) throw impossible();

  // Zeros are left out of the product, so that they cannot hide an overflow.
  int64_t count = 1;
  int64_t last = 0;
  bool row_major = true;
  for (size_t axis = shape_.size(); axis-- > 0;) {
    const int64_t extent = std::max<int64_t>(shape_[axis], 1);
    const int64_t stride = strides_.empty() ? count : strides_[axis];
    row_major = row_major && (extent == 1 || stride == count);
    int64_t reach = 0;
    if (shape_[axis] < 0 || stride < 0 || __builtin_mul_overflow(count, extent, &count) ||
        __builtin_mul_overflow(extent - 1, stride, &reach) ||
        __builtin_add_overflow(last, reach, &last)) {
      throw impossible();
    }
  }
  if (count > INT64_MAX / type.size) throw impossible();
  if (row_major) strides_.clear();
  if (std::ranges::count(shape_, 0) > 0) return;
  if (last >= std::ssize(bytes) / type.size) {
    throw InputError("the shape of '{}' does not match its size", brief_name(name));
  }
  dense_size_ = count * type.size;
}

void StoredTensor::copy_to(char* target) const {
  if (dense_size_ == 0) return;
  if (strides_.empty()) {
    std::memcpy(target, bytes_.data(), dense_size_);
    return;
  }
  std::vector<int64_t> index(shape_.size());
  int64_t element = 0;
  for (size_t done = 0; done < dense_size_; done += type_.size) {
    std::memcpy(target + done, bytes_.data() + element * type_.size, type_.size);
    for (size_t axis = shape_.size(); axis-- > 0;) {
      if (index[axis] + 1 < shape_[axis]) {
        ++index[axis];
        element += strides_[axis];
        break;
      }
      element -= std::exchange(index[axis], 0) * strides_[axis];
    }
  }
}

std::string brief_name(std::string_view name) {
  constexpr size_t kMaxLength = 100;
  std::string shown(name.substr(0, kMaxLength));
  std::ranges::replace_if(shown, [](unsigned char code) { return code < ' ' || code > '~'; }, '?');
  return name.size() > kMaxLength ? shown + "..." : shown;
}

}  // namespace qat
