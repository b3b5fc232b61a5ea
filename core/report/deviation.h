#pragma once

#include <ATen/core/Tensor.h>

#include "core/report/findings.h"

namespace qat {

// Sums up batches of logits.
class DeviationMeter {
 public:
  void add(const at::Tensor& float_logits, const at::Tensor& logits);
  [[nodiscard]] Deviation mean() const;

 private:
  Deviation sum_;
  double images_ = 0;
};

}  // namespace qat
