#pragma once

#include "core/state/model.h"
#include "core/step/phase_rules.h"

namespace qat {

// In steps. A weight on the edge of its code would be pushed over it by QAT's first update.
inline constexpr double kFarthestFromCode = 0.4;

// Whether the node has weights that are rounded just as they are, or folded.
bool has_plain_codes(const Model& model, NodeId id);

// From so many bits on, the weights' rounding is small beside the activations'.
inline constexpr int kLeastFineBits = 7;

inline bool has_coarse_weights(const NodePlacement& placed) {
  return placed.weights && placed.weights->bits < kLeastFineBits;
}

// Coarse codes that a pass chose make up for each other's errors, so the floats that merely round
// to them are no working model. This is a copy in which they are the codes' values.
Model with_usable_floats(const Model& model, Pins pins, at::Device device = at::kCPU);

// Of grids whose fields are along the last axis, which these keep with a size of one.
inline at::Tensor lowest_steps(const at::Tensor& grids) {
  return grids.narrow(-1, 2, 1).sub(grids.narrow(-1, 1, 1));
}
inline at::Tensor highest_steps(const at::Tensor& grids) {
  return grids.narrow(-1, 3, 1).sub(grids.narrow(-1, 1, 1));
}

// A layer of a model as it is deployed, with batch norm frozen:
//   gain * (fold * weights) . input + bias
// What is in brackets is rounded. Every tensor has a row for each output channel.
class LayerState {
 public:
  LayerState(const Model& model, NodeId id);

  // These three are views. A row of weights goes by places in the window, and then by inputs.
  [[nodiscard]] const at::Tensor& weights() const { return weights_; }
  [[nodiscard]] const at::Tensor& grids() const { return grids_; }
  [[nodiscard]] at::Tensor scales() const { return grids_.narrow(1, 0, 1); }

  [[nodiscard]] const at::Tensor& factors() const { return factors_; }  // gain * fold
  [[nodiscard]] at::Tensor fold() const;
  [[nodiscard]] at::Tensor gain() const;
  [[nodiscard]] at::Tensor bias() const;

  // Where the weights lie on their grids, in steps from zero; and their codes, likewise.
  [[nodiscard]] at::Tensor positions() const;
  [[nodiscard]] at::Tensor steps() const;

  // Moves the float weights, so that they lie there on the grids as these are now.
  void set_positions(const at::Tensor& positions) const;
  void set_bias(const at::Tensor& bias) const;
  // From the same layer of another model.
  void copy_from(const LayerState& other) const;

 private:
  const BatchNorm* norm_;
  bool folds_;
  at::Tensor weights_;
  at::Tensor grids_;
  at::Tensor factors_;
  at::Tensor betas_;
  at::Tensor means_;
  at::Tensor variances_;
};

}  // namespace qat
