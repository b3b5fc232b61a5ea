#pragma once

#include "core/graph/op_parts.h"

namespace qat::op {

// Stochastic depth: activation(input + residual), where training leaves out the input of some
// images, and raises that of the others to make up for it.
struct DropPath {
  static constexpr OpTraits kTraits = {
      .name = "drop_path", .type = "pointwise", .on_tokens = true, .passes_factors = true};

  double probability = 0;
  Nonlinearity nonlinearity;

  void visit_fields(auto& visit) {
    visit("probability", probability);
    visit(nonlinearity);
  }

  [[nodiscard]] TensorShape output_shape(InputShapes inputs) const {
    require_fit(probability >= 0 && probability < 1, "has an impossible probability");
    return with_epilogue(inputs[0], inputs, nonlinearity);
  }
};

}  // namespace qat::op
