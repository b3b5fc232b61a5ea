#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/zeros_like.h>

#include "core/launch/activity.h"
#include "core/ptq/compensate_rounding.h"
#include "core/ptq/passes.h"

namespace qat::passes {
namespace {

// Along the last axis: 1 for each of the `count` highest scores that is allowed, and else 0.
at::Tensor choose(const at::Tensor& scores, const at::Tensor& allowed, const at::Tensor& count) {
  const at::Tensor order = scores.masked_fill(allowed.logical_not(), -kInfinity)
                               .argsort(/*stable=*/true, -1, /*descending=*/true);
  const at::Tensor leading = at::arange(scores.size(-1), scores.options()) < count;
  return at::zeros_like(scores).scatter_(-1, order, leading.to(at::kFloat)).mul_(allowed);
}

// All three are output channels x kernels x weights.
void balance_kernels(const at::Tensor& codes, const at::Tensor& positions,
                     const at::Tensor& movable) {
  const at::Tensor errors = codes - positions;
  const at::Tensor excess = errors.sum(2, true).round_();
  const at::Tensor blame = errors * excess.sign();
  codes.sub_(choose(blame, movable & (blame > 0), excess.abs()) * excess.sign());
}

// It turns at most one weight in a kernel, and so spoils little of the kernels' balance.
void balance_channels(const at::Tensor& codes, const at::Tensor& positions,
                      const at::Tensor& movable) {
  const at::Tensor errors = codes - positions;
  const at::Tensor excess = errors.sum(2).sum(1, true).round_();
  const at::Tensor blame = errors * excess.sign().unsqueeze(2);
  const auto [worst, where] = (blame * movable).max(2, true);
  const at::Tensor turns = choose(blame.sum(2), worst.squeeze(2) > 0, excess.abs()) * excess.sign();
  codes.scatter_add_(2, where, turns.neg().unsqueeze(2));
}

void balance_layer(const Model& model, NodeId id) {
  const at::Tensor stored = model.weights_of(model.parameters(), id);
  const at::Tensor weights = stored.reshape({stored.size(0), stored.size(1), -1}).contiguous();
  const LayerState layer(model, id);
  const at::Tensor steps_per_unit = layer.scales().reciprocal().mul_(layer.fold()).unsqueeze(2);
  const at::Tensor lowest = lowest_steps(layer.grids()).unsqueeze(2);
  const at::Tensor highest = highest_steps(layer.grids()).unsqueeze(2);
  const at::Tensor positions = weights * steps_per_unit;
  const at::Tensor movable = (positions.floor() > positions.amin({1, 2}, true).maximum(lowest)) &
                             (positions.ceil() < positions.amax({1, 2}, true).minimum(highest));

  const at::Tensor codes = positions.round().clamp_(lowest, highest);
  if (weights.size(2) > 1) balance_kernels(codes, positions, movable);
  balance_channels(codes, positions, movable);
  const at::Tensor moved = positions.clamp(codes - kFarthestFromCode, codes + kFarthestFromCode);
  const at::Tensor moves = movable & (moved != positions);
  stored.copy_(moved.div(steps_per_unit).where(moves, weights).view(stored.sizes()));
}

}  // namespace

void balance_rounding(const PassContext& context) {
  const Model& model = context.model;
  for (NodeId id = 0; id < model.graph().size(); ++id) {
    if (!has_plain_codes(model, id)) continue;
    if (context.options.quantization.compensate_rounding && can_compensate(model, id)) continue;
    report_activity("balancing the weights' rounding");
    balance_layer(model, id);
  }
  agree_on_model(context);
}

}  // namespace qat::passes
