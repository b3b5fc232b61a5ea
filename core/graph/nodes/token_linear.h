#pragma once

#include "core/graph/op_parts.h"

namespace qat::op {

// activation(weights * token + bias + residual), for each token or pixel.
struct TokenLinear {
  static constexpr OpTraits kTraits = {.name = "token_linear", .type = "linear", .on_tokens = true};

  Weights weights;
  Nonlinearity nonlinearity;

  void visit_fields(auto& visit) {
    visit(weights);
    visit(nonlinearity);
  }

  [[nodiscard]] TensorShape output_shape(InputShapes inputs) const {
    return with_epilogue({weights.channels, inputs[0].height, inputs[0].width}, inputs,
                         nonlinearity);
  }

  [[nodiscard]] std::vector<Parameter> parameters(const std::string& name,
                                                  InputShapes inputs) const {
    return weights.parameters(name, {weights.channels, inputs[0].channels});
  }
};

}  // namespace qat::op
