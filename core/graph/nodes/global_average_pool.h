#pragma once

#include "core/graph/op_parts.h"

namespace qat::op {

struct GlobalAveragePool {
  static constexpr OpTraits kTraits = {.name = "global_average_pool",
                                       .type = "pool",
                                       .pools = true,
                                       .keeps_sign = true,
                                       .passes_factors = true};

  static TensorShape output_shape(InputShapes inputs) { return {only_input(inputs).channels}; }
};

}  // namespace qat::op
