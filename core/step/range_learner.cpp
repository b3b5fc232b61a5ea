#include "core/step/range_learner.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>

#include <algorithm>

#include "core/step/quantizer_column.h"

namespace qat {
namespace {

constexpr double kEps = 1e-12;
constexpr double kMaxStep = 0.5;
constexpr double kMinWeightClip = 1.0 / 1024;
constexpr double kMaxWeightClip = 4;

bool learns(const ActivationQuantizer& quantizer) { return quantizer.spec.method().learns_scale; }

bool learns_weights(const NodePlacement& placed) {
  return placed.weights && placed.weights->method().learns_scale;
}

// A range that starts at zero has nothing to gain from an offset.
bool shifts(const ActivationQuantizer& quantizer) {
  return quantizer.spec.method().learns_offset && !quantizer.spec.scheme.symmetric &&
         quantizer.bounds.below > 0;
}

}  // namespace

bool RangeLearner::is_needed(const Placement& placement) {
  return std::ranges::any_of(placement.quantizers, learns) ||
         std::ranges::any_of(placement.nodes, learns_weights);
}

RangeLearner::RangeLearner(const Model& model, const Workspace& workspace)
    : model_(model),
      sums_(workspace.range_gradients()),
      learns_(for_each_quantizer(model, learns) > 0),
      shifts_(for_each_quantizer(model, shifts)),
      clips_only_(
          for_each_quantizer(model, [](const auto& q) { return q.spec.method().clips_only; })),
      start_steps_(for_each_quantizer(model, [](const auto& q) { return q.spec.start_step; })),
      bounds_(at::stack({for_each_quantizer(model, [](const auto& q) { return q.bounds.below; }),
                         for_each_quantizer(model, [](const auto& q) { return q.bounds.above; })},
                        1)),
      moments_(shifts_.new_zeros({2, 2 * shifts_.numel() + model.channel_count()})),
      decays_(at::tensor({0.9F, 0.999F}).unsqueeze(1).to(model.device())),
      debiasing_(decays_.new_zeros({2, 1})) {
  for (NodeId id = 0; id < model.graph().size(); ++id) {
    const NodePlacement& placed = model.placement()[id];
    if (placed.weights && learns_weights(placed) && !placed.weights->per_channel) {
      per_tensor_gradients_.push_back(model.channels_of(sums_.stretches, id));
    }
  }
}

void RangeLearner::pool_weight_gradients() const {
  for (const at::Tensor& gradients : per_tensor_gradients_) gradients.copy_(gradients.sum());
}

at::Tensor RangeLearner::gradients(const Step& step) const {
  const at::Tensor& grids = model_.grids();
  const at::Tensor sums = sums_.sums * step.gradient_factor;
  const at::Tensor below = sums.select(1, 1);
  const at::Tensor above = sums.select(1, 2);
  const at::Tensor by_scale = sums.select(1, 0) * (1 - clips_only_) +
                              below * (grids.select(1, 2) - grids.select(1, 1)) +
                              above * (grids.select(1, 3) - grids.select(1, 1));
  const at::Tensor decay = model_.ranges().square().sum(1) * clips_only_ *
                           (start_steps_ <= step.number) * step.weight_decay;
  return at::cat({by_scale * grids.select(1, 0) + decay,
                  (below + above) * model_.ranges().sum(1) * shifts_,
                  sums_.stretches * step.gradient_factor})
      .nan_to_num_(0, 0, 0);
}

// The moments take plain products and sums, which give the same bits on every rank.
void RangeLearner::update(const Step& step, const at::Tensor& ranges) {
  const at::Tensor gradient = gradients(step);
  const auto average = [&](const at::Tensor& mean, const at::Tensor& value) {
    mean.copy_(at::where(step.accepted, mean * decays_ + value * (1 - decays_), mean));
  };
  average(moments_, at::stack({gradient, gradient * gradient}));
  average(debiasing_, decays_.new_ones({}));
  const at::Tensor means = moments_ / debiasing_;
  const at::Tensor change = at::where(
      step.accepted,
      (means[0] / (means[1].sqrt() + kEps) * -step.learning_rate).clamp(-kMaxStep, kMaxStep), 0);

  const int64_t count = shifts_.numel();
  const at::Tensor& old = model_.ranges();
  const at::Tensor shift = change.narrow(0, count, count) * old.sum(1);
  const at::Tensor moved =
      old * (1 + change.narrow(0, 0, count)).unsqueeze(1) + at::stack({-shift, shift}, 1);
  ranges.copy_(at::where(learns_.unsqueeze(1), moved.clamp_min(0).minimum(bounds_), ranges));
  model_.weight_clips().mul_(1 + change.slice(0, 2 * count)).clamp_(kMinWeightClip, kMaxWeightClip);
}

NamedTensors RangeLearner::state() const {
  const Placement& placement = model_.placement();
  const int64_t count = shifts_.numel();
  const std::string prefix = "optimizer.range_moments.";
  NamedTensors state = {{"optimizer.range_debiasing", debiasing_}};
  for (int64_t index = 0; index < count; ++index) {
    const ActivationQuantizer& quantizer = placement.quantizers[index];
    if (learns(quantizer))
      state[prefix + quantizer.name] = moments_.slice(1, index, 2 * count, count);
  }
  for (NodeId id = 0; id < model_.graph().size(); ++id) {
    if (!learns_weights(placement[id])) continue;
    state[prefix + model_.graph()[id].name + ".weight"] =
        model_.channels_of(moments_.slice(1, 2 * count).t(), id);
  }
  return state;
}

}  // namespace qat
