#pragma once

#include "core/graph/op_parts.h"

namespace qat::op {

// Normalizes the channels of each pixel, and then scales and shifts each channel.
struct LayerNorm {
  static constexpr OpTraits kTraits = {
      .name = "layer_norm", .type = "layer_norm", .on_tokens = true};

  double eps = 1e-5;

  void visit_fields(auto& visit) { visit("eps", eps); }

  [[nodiscard]] TensorShape output_shape(InputShapes inputs) const {
    require_fit(eps > 0 && eps <= 1, "has an impossible epsilon");
    return only_input(inputs);
  }

  static std::vector<Parameter> parameters(const std::string& name, InputShapes inputs) {
    return {{.name = name + ".weight", .shape = {inputs[0].channels}, .start = 1},
            {.name = name + ".bias", .shape = {inputs[0].channels}}};
  }
};

}  // namespace qat::op
