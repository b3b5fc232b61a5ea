#pragma once

#include "core/graph/op_parts.h"

namespace qat::op {

// activation(input + residual), where no layer with weights can take these on.
struct Pointwise {
  static constexpr OpTraits kTraits = {
      .name = "pointwise", .type = "pointwise", .keeps_sign = true, .passes_factors = true};

  Nonlinearity nonlinearity;

  void visit_fields(auto& visit) { visit(nonlinearity); }

  [[nodiscard]] TensorShape output_shape(InputShapes inputs) const {
    return with_epilogue(inputs[0], inputs, nonlinearity);
  }
};

}  // namespace qat::op
