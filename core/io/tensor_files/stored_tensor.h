#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace qat {

struct StoredType {
  std::string_view safetensors_name;
  std::string_view storage_class;  // In the module torch.
  int64_t size;
};

inline constexpr auto kStoredTypes = std::to_array<StoredType>({{"F64", "DoubleStorage", 8},
                                                                {"F32", "FloatStorage", 4},
                                                                {"F16", "HalfStorage", 2},
                                                                {"BF16", "BFloat16Storage", 2},
                                                                {"I64", "LongStorage", 8},
                                                                {"I32", "IntStorage", 4},
                                                                {"I16", "ShortStorage", 2},
                                                                {"I8", "CharStorage", 1},
                                                                {"U8", "ByteStorage", 1},
                                                                {"BOOL", "BoolStorage", 1}});

inline constexpr size_t kMaxDimensions = 32;

// A tensor where it lies in a file's bytes, which must outlive it unless it is given their owner.
class StoredTensor {
 public:
  // `bytes` start at the first element. Without `strides`, the order is row-major. Throws
  // InputError, which names the tensor, unless all elements lie within `bytes`.
  StoredTensor(std::string_view name, const StoredType& type, std::string_view bytes,
               std::vector<int64_t> shape, std::vector<int64_t> strides = {},
               std::shared_ptr<const std::string> owner = nullptr);

  [[nodiscard]] const StoredType& type() const { return type_; }
  [[nodiscard]] const std::vector<int64_t>& shape() const { return shape_; }
  [[nodiscard]] size_t dense_size() const { return dense_size_; }

  // Writes dense_size() bytes, in row-major order.
  void copy_to(char* target) const;

 private:
  StoredType type_;
  std::string_view bytes_;
  std::vector<int64_t> shape_;
  std::vector<int64_t> strides_;  // In elements. Empty if the order is row-major.
  std::shared_ptr<const std::string> owner_;
  size_t dense_size_ = 0;
};

using StoredTensors = std::map<std::string, StoredTensor>;

// A name from a file as a message can show it: short, on one line and in ASCII.
std::string brief_name(std::string_view name);

}  // namespace qat
