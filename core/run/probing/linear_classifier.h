#pragma once

// Fisher's linear discriminant, which needs no steps and little data. Features are images x
// channels, and labels int64.

#include <ATen/core/Tensor.h>

#include <vector>

namespace qat {

struct LinearClassifier {
  at::Tensor weights;  // classes x channels
  at::Tensor biases;

  // In double.
  [[nodiscard]] at::Tensor logits(const at::Tensor& features) const {
    return biases.addmm(features, weights.t());
  }
};

struct LinearFit {
  LinearClassifier classifier;  // Of all the images, as if the classes were equally common.
  // For each view, each scored image's class according to a fit that had not seen that image.
  std::vector<at::Tensor> predictions;
};

// The indices of those that cross-validation scores: all, unless the classes are very many.
at::Tensor scored_images(int64_t images, int64_t classes);

// It is fitted to the first of `views`. The others show its scored images. Cross-validation chooses
// how far it trusts their covariance, and how sure it is of its answers.
LinearFit fit_linear(const std::vector<at::Tensor>& views, const at::Tensor& labels,
                     int64_t classes);

// Whether the predictions for a `changed` view show that the change keeps every class's label.
// Classes that `plain` already confuses may differ in just what it changes, so they show nothing.
bool keeps_labels(const at::Tensor& plain, const at::Tensor& changed, const at::Tensor& labels,
                  int64_t classes);

}  // namespace qat
