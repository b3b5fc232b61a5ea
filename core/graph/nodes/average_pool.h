#pragma once

#include "core/graph/op_parts.h"
#include "core/graph/window.h"

namespace qat::op {

struct AveragePool {
  static constexpr OpTraits kTraits = {.name = "average_pool",
                                       .type = "pool",
                                       .pools = true,
                                       .keeps_sign = true,
                                       .passes_factors = true};

  Window window;

  void visit_fields(auto& visit) { visit(window); }

  [[nodiscard]] TensorShape output_shape(InputShapes inputs) const {
    // Padding that is added to the input always counts.
    require_valid(window,
                  !window.is_dilated() && (window.has_plain_padding() || window.counts_padding));
    return slid_over(window, only_input(inputs));
  }
};

}  // namespace qat::op
