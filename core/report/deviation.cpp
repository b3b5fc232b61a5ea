#include "core/report/deviation.h"

#include <algorithm>
#include <limits>

namespace qat {

void DeviationMeter::add(const at::Tensor& float_logits, const at::Tensor& logits) {
  const at::Tensor expected = float_logits.to(at::kDouble).log_softmax(1);
  const at::Tensor error = expected.sub(logits.to(at::kDouble).log_softmax(1));
  // Logits that are not finite must rank as the worst, and NaN cannot be ranked.
  const auto total = [](const at::Tensor& terms) {
    return terms.sum().nan_to_num(std::numeric_limits<float>::max()).item<double>();
  };
  sum_.squared_error += total(error.sub(error.mean(1, true)).square().mean(1));
  sum_.divergence += total(expected.exp().mul(error));
  images_ += static_cast<double>(logits.size(0));
}

Deviation DeviationMeter::mean() const {
  const double images = std::max(images_, 1.0);
  return {sum_.squared_error / images, std::max(sum_.divergence / images, 0.0)};
}

}  // namespace qat
