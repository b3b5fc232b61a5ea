#pragma once

#include "core/graph/op_parts.h"

namespace qat::op {

// A leaky ReLU whose slopes are learned.
struct PRelu {
  static constexpr OpTraits kTraits = {.name = "prelu", .type = "prelu", .keeps_sign = true};

  bool per_channel = true;  // Otherwise all channels share one slope.

  void visit_fields(auto& visit) { visit("per_channel", per_channel); }

  static TensorShape output_shape(InputShapes inputs) { return only_input(inputs); }

  [[nodiscard]] std::vector<Parameter> parameters(const std::string& name,
                                                  InputShapes inputs) const {
    return {
        {.name = name + ".weight", .shape = {per_channel ? inputs[0].channels : 1}, .start = 0.25}};
  }
};

}  // namespace qat::op
