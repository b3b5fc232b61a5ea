#pragma once

#include "core/state/model.h"

namespace qat {

// Where a layer's weights lie on their grids, in steps from zero. Each tensor is, or broadcasts to,
// output channels x input channels x places in the window.
struct WeightPositions {
  WeightPositions(const Model& model, NodeId id)
      : stored(model.weights_of(model.parameters(), id)),
        weights(stored.reshape({stored.size(0), stored.size(1), -1}).contiguous()) {
    const auto grid = [&](int64_t field) {
      return model.channels_of(model.weight_grids(), id).select(1, field).view({-1, 1, 1});
    };
    steps_per_unit = grid(0).reciprocal();
    if (model.placement().numerics.folds_norm) {
      steps_per_unit.mul_(model.norm_factors(id).view({-1, 1, 1}));
    }
    lowest = grid(2).sub(grid(1));
    highest = grid(3).sub(grid(1));
    positions = weights.mul(steps_per_unit);
  }

  // Changes the model's float weights, where `moves` is true.
  void move_to(const at::Tensor& targets, const at::Tensor& moves) const {
    stored.copy_(targets.div(steps_per_unit).where(moves, weights).view(stored.sizes()));
  }

  at::Tensor stored;  // The model's own, in PyTorch's shape.
  at::Tensor weights;
  at::Tensor steps_per_unit;
  at::Tensor lowest;  // Of the grids.
  at::Tensor highest;
  at::Tensor positions;
};

}  // namespace qat
