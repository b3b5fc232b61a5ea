#pragma once

#include <vector>

#include "core/graph/op_parts.h"

namespace qat::op {

// The normalized image. Every graph starts with one.
struct Input {
  static constexpr OpTraits kTraits = {.name = "input", .type = "input"};

  // A normalization within the model, by channel, or both empty. It comes before the input's
  // quantizer, and is not trained.
  std::vector<float> scales;
  std::vector<float> shifts;

  [[nodiscard]] bool normalizes() const { return !scales.empty(); }

  static TensorShape output_shape(InputShapes /*inputs*/) { throw Misfit("is a second input"); }
};

}  // namespace qat::op
