#pragma once

#include <optional>

#include "core/recipe/fine_tuning.h"
#include "core/run/inputs/inputs.h"
#include "core/run/machine.h"
#include "core/run/probing/linear_classifier.h"

namespace qat {

// As in DataFacts, of those layers that `weights` have.
double weight_size_of(const Graph& graph, const NamedTensors& weights);

// What a linear classifier of the pretrained features finds in a sample of the training images.
// Making one is a collective.
class FeatureProbe {
 public:
  // `inputs` must have starting weights. With `tries_augmentation` it also sees each image
  // mirrored, and cropped.
  FeatureProbe(const Recipe& recipe, const Inputs& inputs, const Machine& machine, Group& group,
               bool tries_augmentation);

  // Only if it has tried augmentation.
  void add_findings(DataFacts& facts) const;

  [[nodiscard]] double balanced_top1() const { return balanced_top1_; }

  // The head's tensors, for classes as common as they are in the loss. None if the head is more
  // than one linear layer, or would forget a class that has no images here.
  [[nodiscard]] NamedTensors head_for(const Recipe& recipe, const Inputs& inputs) const;

 private:
  int64_t classes_;
  at::Tensor labels_;
  LinearFit fit_;
  double balanced_top1_ = 0;
  double weight_size_ = 0;
  double confidence_ = 0;  // The pretrained head's, in its own classes.
};

}  // namespace qat
