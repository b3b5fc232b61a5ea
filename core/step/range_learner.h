#pragma once

#include "core/state/workspace.h"

namespace qat {

// Moves the ranges of the quantizers that learn them. It is Adam on each range's relative stretch
// and shift, so one learning rate suits ranges of any size and layers of any width.
class RangeLearner {
 public:
  RangeLearner(const Model& model, const Workspace& workspace);

  [[nodiscard]] static bool is_needed(const Placement& placement);

  // Before ranks exchange the gradients: gives each channel of a per-tensor layer the layer's sum.
  void pool_weight_gradients() const;

  struct Step {
    at::Tensor learning_rate;
    at::Tensor accepted;
    at::Tensor gradient_factor;  // Removes the loss scale.
    double weight_decay = 0;
    int32_t number = 0;  // Since QAT began.
  };

  // Changes the weights' clips, and the rows of `ranges` whose quantizers learn.
  void update(const Step& step, const at::Tensor& ranges);

  [[nodiscard]] NamedTensors state() const;

 private:
  [[nodiscard]] at::Tensor gradients(const Step& step) const;

  const Model& model_;
  RangeGradients sums_;
  std::vector<at::Tensor> per_tensor_gradients_;
  // A value for each quantizer.
  at::Tensor learns_;
  at::Tensor shifts_;
  at::Tensor clips_only_;
  at::Tensor start_steps_;
  at::Tensor bounds_;
  // Adam's two moments, of the quantizers' stretches, then their shifts, then the channels'.
  at::Tensor moments_;
  at::Tensor decays_;     // beta1 and beta2, as a column.
  at::Tensor debiasing_;  // What the moments of a constant 1 would be by now.
};

}  // namespace qat
