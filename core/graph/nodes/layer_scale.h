#pragma once

#include "core/graph/op_parts.h"

namespace qat::op {

// activation(gamma * input + residual), with a learned gamma for each channel.
struct LayerScale {
  static constexpr OpTraits kTraits = {
      .name = "layer_scale", .type = "layer_scale", .on_tokens = true};

  Nonlinearity nonlinearity;
  float start = 1;  // Of the gammas.

  void visit_fields(auto& visit) { visit(nonlinearity); }

  [[nodiscard]] TensorShape output_shape(InputShapes inputs) const {
    return with_epilogue(inputs[0], inputs, nonlinearity);
  }

  [[nodiscard]] std::vector<Parameter> parameters(const std::string& name,
                                                  InputShapes inputs) const {
    return {{.name = name + ".gamma", .shape = {inputs[0].channels}, .start = start}};
  }
};

}  // namespace qat::op
