#include "core/step/loss.h"

#include <ATen/ops/full_like.h>

namespace qat {

Loss cross_entropy(const at::Tensor& logits, const at::Tensor& labels, double label_smoothing,
                   const at::Tensor& second_labels, const at::Tensor& second_shares,
                   const at::Tensor& class_weights) {
  const double spread = label_smoothing / static_cast<double>(logits.size(1));
  const auto smoothed = [&](const at::Tensor& hard) {
    return at::full_like(logits, spread)
        .scatter_(1, hard.unsqueeze(1), 1 - label_smoothing + spread);
  };
  const at::Tensor wanted = smoothed(labels);
  if (second_labels.defined()) wanted.lerp_(smoothed(second_labels), second_shares.unsqueeze(1));
  const at::Tensor log_probabilities = logits.log_softmax(1);
  const at::Tensor terms = wanted.mul(log_probabilities);
  const at::Tensor gradient = log_probabilities.exp().sub_(wanted);
  if (class_weights.defined()) {
    const at::Tensor weights = class_weights.take(labels);
    if (second_labels.defined()) weights.lerp_(class_weights.take(second_labels), second_shares);
    terms.mul_(weights.unsqueeze(1));
    gradient.mul_(weights.unsqueeze(1));
  }
  return {terms.sum().neg_(), gradient};
}

Loss distillation(const at::Tensor& logits, const at::Tensor& teacher_logits, double temperature) {
  const at::Tensor own = logits.div(temperature).log_softmax(1);
  const at::Tensor taught = teacher_logits.div(temperature).log_softmax(1);
  const at::Tensor wanted = taught.exp();
  return {taught.sub(own).mul_(wanted).sum().mul_(temperature * temperature),
          own.exp().sub_(wanted).mul_(temperature)};
}

}  // namespace qat
