#include "core/ptq/layer_state.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/ones_like.h>

namespace qat {

bool has_plain_codes(const Model& model, NodeId id) {
  const std::optional<QuantizerSpec>& spec = model.placement()[id].weights;
  return spec && !spec->method().tanh_weights;
}

Model with_usable_floats(const Model& model, Pins pins, at::Device device) {
  Model copy = model.copy_on(device);
  for (const NodeId id : model.graph().all().ids()) {
    if (!pins.has_chosen_codes() || !has_plain_codes(model, id) ||
        !has_coarse_weights(model.placement()[id]))
      continue;
    const LayerState layer(copy, id);
    const at::Tensor values = layer.steps() * (layer.scales() / layer.fold());
    layer.weights().copy_(values.where(values.isfinite(), layer.weights()));
  }
  return copy;
}

LayerState::LayerState(const Model& model, NodeId id)
    : norm_(model.graph()[id].norm()),
      folds_(model.placement().numerics.folds_norm),
      weights_(model.weights_of(model.parameters(), id)
                   .movedim(1, -1)
                   .view({model.graph().channels(id), -1})),
      grids_(model.channels_of(model.weight_grids(), id)),
      factors_(model.norm_factors(id).unsqueeze(1)),
      betas_(model.biases_of(id).unsqueeze(1)),
      means_(model.channels_of(model.running_statistics()[0], id).unsqueeze(1)),
      variances_(model.channels_of(model.running_statistics()[1], id).unsqueeze(1)) {}

at::Tensor LayerState::fold() const { return folds_ ? factors_ : at::ones_like(factors_); }

at::Tensor LayerState::gain() const { return folds_ ? at::ones_like(factors_) : factors_; }

at::Tensor LayerState::bias() const {
  return norm_ != nullptr ? betas_ - factors_ * means_ : betas_.clone();
}

at::Tensor LayerState::positions() const { return weights_ * (fold() / scales()); }

at::Tensor LayerState::steps() const {
  return positions().round_().clamp_(lowest_steps(grids_), highest_steps(grids_));
}

// A weight that is near zero and is to be zero stays: a quiet channel would lose all of its own.
void LayerState::set_positions(const at::Tensor& positions) const {
  constexpr double kNearZero = 0.25;
  const at::Tensor moved = positions * (scales() / fold());
  const at::Tensor stays = (positions == 0) & (this->positions().abs_() < kNearZero);
  weights_.copy_(moved.where(moved.isfinite() & ~stays, weights_));
}

// Through the running mean where that is a small change, since the product's mean has then really
// moved, and live batch norm would otherwise correct it twice.
void LayerState::set_bias(const at::Tensor& bias) const {
  if (norm_ != nullptr) {
    const at::Tensor shift = (this->bias() - bias) / factors_;
    means_.add_(shift.where(shift.square() < variances_, 0));
  }
  betas_.add_(bias - this->bias());
}

void LayerState::copy_from(const LayerState& other) const {
  for (const auto member :
       {&LayerState::weights_, &LayerState::grids_, &LayerState::betas_, &LayerState::means_}) {
    (this->*member).copy_(other.*member);
  }
}

}  // namespace qat
