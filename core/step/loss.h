#pragma once

#include <ATen/core/Tensor.h>

namespace qat {

struct Loss {
  at::Tensor sum;       // Over the batch.
  at::Tensor gradient;  // Of the sum, by the logits.
};

// If `second_labels` is defined, each takes its share of an image's target from the first.
// If `class_weights` is, an image counts as much as its labels' classes do.
Loss cross_entropy(const at::Tensor& logits, const at::Tensor& labels, double label_smoothing,
                   const at::Tensor& second_labels = {}, const at::Tensor& second_shares = {},
                   const at::Tensor& class_weights = {});

// Hinton et al., "Distilling the Knowledge in a Neural Network" (2015): temperature^2 times the KL
// divergence of the softened distributions.
Loss distillation(const at::Tensor& logits, const at::Tensor& teacher_logits, double temperature);

}  // namespace qat
