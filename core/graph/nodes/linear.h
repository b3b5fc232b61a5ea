#pragma once

#include "core/graph/op_parts.h"

namespace qat::op {

// activation(norm(weights * input) + residual), for a vector of features.
struct Linear {
  static constexpr OpTraits kTraits = {.name = "linear", .type = "linear"};

  Weights weights;
  Nonlinearity nonlinearity;

  void visit_fields(auto& visit) {
    visit(weights);
    visit(nonlinearity);
  }

  [[nodiscard]] TensorShape output_shape(InputShapes inputs) const {
    require_fit(inputs[0].pixels() == 1, "reads a map of several pixels");
    return with_epilogue({weights.channels}, inputs, nonlinearity);
  }

  [[nodiscard]] std::vector<Parameter> parameters(const std::string& name,
                                                  InputShapes inputs) const {
    return weights.parameters(name, {weights.channels, inputs[0].channels});
  }
};

}  // namespace qat::op
