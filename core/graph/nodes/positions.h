#pragma once

#include "core/graph/op_parts.h"

namespace qat::op {

// Adds a learned vector to each token. Its parameter has the node's own name.
struct Positions {
  static constexpr OpTraits kTraits = {.name = "positions", .type = "tokens", .on_tokens = true};

  static TensorShape output_shape(InputShapes inputs) {
    return {only_input(inputs).channels, 1, inputs[0].pixels()};
  }

  static std::vector<Parameter> parameters(const std::string& name, InputShapes inputs) {
    return {{.name = name, .shape = {1, inputs[0].pixels(), inputs[0].channels}, .spread = 0.02}};
  }
};

}  // namespace qat::op
