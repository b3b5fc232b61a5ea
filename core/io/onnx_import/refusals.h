#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>

#include "core/base/error.h"

namespace qat::onnx_import {

// docs/onnx.md states these.
inline constexpr int64_t kLastOpset = 25;
inline constexpr int64_t kMaxFileBytes = INT32_MAX;  // Protobuf's own limit.
inline constexpr int kMaxFileNodes = 100'000;
inline constexpr int kMaxLayers = 20'000;  // Before they are fused.
inline constexpr size_t kMaxRank = 8;
inline constexpr int64_t kMaxImageSize = 1 << 14;

// Why one node cannot be imported. It completes "a node that ...".
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw Unsupported(otherwise);
}

// Keeps time and memory in proportion to the file, in which a few bytes can ask for any tensor.
class Budget {
 public:
  void earn(int64_t file_bytes) { values_left_ += kValuesPerByte * file_bytes; }

  void spend(int64_t values) {
    values_left_ -= values;
    if (values_left_ >= 0) return;
    throw InputError(
        "its constants grow past the limit of {} values and {} more for each byte of the file. "
        "Export it with constant folding",
        kFreeValues, kValuesPerByte);
  }

 private:
  static constexpr int64_t kFreeValues = 1 << 22;
  static constexpr int64_t kValuesPerByte = 16;

  int64_t values_left_ = kFreeValues;
};

}  // namespace qat::onnx_import
