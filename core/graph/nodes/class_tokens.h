#pragma once

#include "core/graph/op_parts.h"

namespace qat::op {

// Puts learned tokens before those of its input. Its parameter has the node's own name.
struct ClassTokens {
  static constexpr OpTraits kTraits = {.name = "class_tokens", .type = "tokens", .on_tokens = true};
  static constexpr int64_t kMaxCount = 1 << 10;

  int64_t count = 1;

  void visit_fields(auto& visit) { visit("count", count); }

  [[nodiscard]] TensorShape output_shape(InputShapes inputs) const {
    require_fit(count >= 1 && count <= kMaxCount, "adds too many tokens, or none");
    return {only_input(inputs).channels, 1, count + inputs[0].pixels()};
  }

  [[nodiscard]] std::vector<Parameter> parameters(const std::string& name,
                                                  InputShapes inputs) const {
    return {{.name = name, .shape = {1, count, inputs[0].channels}, .spread = 1e-6}};
  }
};

}  // namespace qat::op
