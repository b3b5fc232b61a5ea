#pragma once

#include <cmath>

#include "core/graph/op_parts.h"

namespace qat::op {

// AlexNet's local response normalization, with the mean taken over `size` neighbouring channels:
//   input / (bias + alpha * mean(input^2))^beta
struct ResponseNorm {
  static constexpr OpTraits kTraits = {
      .name = "response_norm", .type = "response_norm", .keeps_sign = true};
  static constexpr int64_t kMaxSize = 255;

  int64_t size = 5;
  double alpha = 1e-4;
  double beta = 0.75;
  double bias = 1;

  void visit_fields(auto& visit) {
    visit("size", size);
    visit("alpha", alpha);
    visit("beta", beta);
    visit("bias", bias);
  }

  [[nodiscard]] TensorShape output_shape(InputShapes inputs) const {
    require_fit(size % 2 == 1 && size <= kMaxSize, "has a size that is even, or too large");
    require_fit(alpha > 0 && beta > 0 && bias > 0 && std::isfinite(alpha + beta + bias),
                "has an alpha, beta or bias that is not above 0");
    return only_input(inputs);
  }
};

}  // namespace qat::op
