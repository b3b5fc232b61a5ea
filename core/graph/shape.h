#pragma once

#include <cstdint>
#include <span>

#include "core/base/error.h"

namespace qat {

// Of one image's part of a tensor. A vector of features is a map of one pixel, and a sequence of
// tokens is a map of one row.
struct TensorShape {
  int64_t channels = 0;
  int64_t height = 1;
  int64_t width = 1;

  [[nodiscard]] int64_t pixels() const { return height * width; }
  [[nodiscard]] bool has_size_of(const TensorShape& other) const {
    return height == other.height && width == other.width;
  }
  bool operator==(const TensorShape&) const = default;
};

using InputShapes = std::span<const TensorShape>;

// A node breaks its operator's shape rule. Graphs also come from files, so this is bad input.
class Misfit : public InputError {
 public:
  using InputError::InputError;
};

// `otherwise` completes "a layer that ...".
inline void require_fit(bool holds, const char* otherwise) {
  if (!holds) throw Misfit("{}", otherwise);
}

inline const TensorShape& only_input(InputShapes inputs) {
  require_fit(inputs.size() == 1, "has too many inputs");
  return inputs[0];
}

}  // namespace qat
