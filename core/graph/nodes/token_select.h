#pragma once

#include "core/graph/op_parts.h"

namespace qat::op {

// A run of tokens.
struct TokenSelect {
  static constexpr OpTraits kTraits = {.name = "token_select",
                                       .type = "select",
                                       .moves_values = true,
                                       .keeps_sign = true,
                                       .on_tokens = true};
  static constexpr int64_t kTheRest = 0;

  int64_t first = 0;
  int64_t count = 1;

  void visit_fields(auto& visit) {
    visit("first", first);
    visit("count", count);
  }

  [[nodiscard]] int64_t count_among(int64_t tokens) const {
    return count == kTheRest ? tokens - first : count;
  }

  [[nodiscard]] TensorShape output_shape(InputShapes inputs) const {
    const int64_t tokens = only_input(inputs).pixels();
    require_fit(first >= 0 && first < tokens && count >= 0 && count <= tokens - first,
                "selects impossible tokens");
    return {inputs[0].channels, 1, count_among(tokens)};
  }
};

}  // namespace qat::op
