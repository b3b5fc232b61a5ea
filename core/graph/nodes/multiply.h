#pragma once

#include "core/graph/op_parts.h"

namespace qat::op {

// A map times a gate, which may have a single pixel, a single channel, or both.
struct Multiply {
  static constexpr OpTraits kTraits = {.name = "multiply", .type = "multiply", .keeps_sign = true};

  static TensorShape output_shape(InputShapes inputs) {
    const TensorShape& map = inputs.front();
    const TensorShape& gate = inputs.back();
    require_fit(inputs.size() == 2 && (gate.channels == map.channels || gate.channels == 1) &&
                    (gate.has_size_of(map) || gate.pixels() == 1),
                "multiplies by a layer that does not match it");
    return map;
  }
};

}  // namespace qat::op
