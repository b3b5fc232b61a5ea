#pragma once

#include <cmath>

#include "core/graph/op_parts.h"

namespace qat::op {

// softmax(scale * queries * keys) * values, for each head. Those three are its inputs, or else the
// thirds of the channels of its only one.
struct Attention {
  static constexpr OpTraits kTraits = {
      .name = "attention", .type = "attention", .on_tokens = true, .attends = true};

  int64_t heads = 1;
  double scale = 1;

  void visit_fields(auto& visit) {
    visit("heads", heads);
    visit("scale", scale);
  }

  [[nodiscard]] TensorShape output_shape(InputShapes inputs) const {
    TensorShape result = inputs[0];
    const int64_t parts = inputs.size() == 1 ? 3 : 1;
    require_fit(parts == 3 || (inputs.size() == 3 && inputs[1] == result && inputs[2] == result),
                "has queries, keys and values of different shapes");
    require_fit(heads >= 1 && heads <= result.channels && result.channels % (parts * heads) == 0,
                "has heads that do not divide its channels");
    require_fit(scale > 0 && std::isfinite(scale), "has an impossible scale");
    result.channels /= parts;
    return result;
  }
};

}  // namespace qat::op
