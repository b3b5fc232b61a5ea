#pragma once

#include "core/graph/op_parts.h"
#include "core/graph/window.h"

namespace qat::op {

// activation(norm(conv(input)) + residual)
struct Conv {
  static constexpr OpTraits kTraits = {.name = "conv", .type = "conv"};

  Weights weights;
  Window window;
  int64_t groups = 1;
  Nonlinearity nonlinearity;

  void visit_fields(auto& visit) {
    visit(weights);
    visit(window);
    visit("groups", groups);
    visit(nonlinearity);
  }

  [[nodiscard]] TensorShape output_shape(InputShapes inputs) const {
    require_valid(window, !window.ceil_mode);
    require_fit(groups >= 1 && inputs[0].channels % groups == 0 && weights.channels % groups == 0,
                "has groups that do not divide its channels");
    TensorShape result = slid_over(window, inputs[0]);
    result.channels = weights.channels;
    return with_epilogue(result, inputs, nonlinearity);
  }

  [[nodiscard]] std::vector<Parameter> parameters(const std::string& name,
                                                  InputShapes inputs) const {
    return weights.parameters(name, {weights.channels, inputs[0].channels / groups,
                                     window.height.size, window.width.size});
  }
};

}  // namespace qat::op
