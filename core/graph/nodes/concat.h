#pragma once

#include "core/graph/op_parts.h"

namespace qat::op {

// The channels of each input in turn.
struct Concat {
  static constexpr OpTraits kTraits = {.name = "concat", .type = "concat", .keeps_sign = true};

  static TensorShape output_shape(InputShapes inputs) {
    TensorShape result = inputs[0];
    for (const TensorShape& part : inputs.subspan(1)) {
      require_fit(part.has_size_of(result), "joins maps of different sizes");
      result.channels += part.channels;
    }
    return result;
  }
};

}  // namespace qat::op
