#pragma once

#include "core/graph/op_parts.h"
#include "core/graph/window.h"

namespace qat::op {

struct MaxPool {
  static constexpr OpTraits kTraits = {.name = "max_pool",
                                       .type = "max_pool",
                                       .moves_values = true,
                                       .pools = true,
                                       .keeps_sign = true,
                                       .passes_factors = true};

  Window window;

  void visit_fields(auto& visit) { visit(window); }

  [[nodiscard]] TensorShape output_shape(InputShapes inputs) const {
    require_valid(window, window.height.widest_padding() < window.height.size &&
                              window.width.widest_padding() < window.width.size);
    return slid_over(window, only_input(inputs));
  }
};

}  // namespace qat::op
