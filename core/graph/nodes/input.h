#pragma once

#include "core/graph/op_parts.h"

namespace qat::op {

// The normalized image. Every graph starts with one.
struct Input {
  static constexpr OpTraits kTraits = {.name = "input", .type = "input"};

  static TensorShape output_shape(InputShapes /*inputs*/) { throw Misfit("is a second input"); }
};

}  // namespace qat::op
