#include <ATen/TensorOperators.h>

#include <algorithm>
#include <cmath>

#include "core/kernels/reference/operators.h"

namespace qat::reference {
namespace {

// Returns the verdict without Adam's corrections, and advances `counters`.
Verdict judge(const Memory& memory, const ParameterUpdate& update, OptimizerCounters& counters) {
  const float scale = counters.loss_scale;
  Verdict verdict = {.gradient_norm = memory.read(update.gradient_norm) / scale};
  const bool forward_finite = std::isfinite(memory.read(update.forward_checksum));
  if (forward_finite && std::isfinite(verdict.gradient_norm)) {
    verdict.accepted = 1;
    verdict.gradient_factor = 1 / scale;
    if (update.clip_norm > 0) {
      verdict.gradient_factor *= std::min(1.0F, update.clip_norm / (verdict.gradient_norm + 1e-6F));
    }
    counters.steps += 1;
    if (update.scales_loss) counters.steps_at_this_scale += 1;
    if (counters.steps_at_this_scale >= kStepsToDoubleLossScale) {
      counters = {.steps = counters.steps, .loss_scale = scale * 2};
    }
  } else if (forward_finite && update.scales_loss && scale > 1) {
    counters = {.steps = counters.steps, .loss_scale = scale / 2};
  } else {
    verdict.diverged = 1;
  }
  return verdict;
}

}  // namespace

void ReferenceKernels::update_parameters(const ParameterUpdate& update) {
  OptimizerCounters counters = memory_.read(update.counters);
  const Verdict verdict = judge(memory_, update, counters);
  memory_.write(update.counters, counters);
  memory_.write(update.verdict, verdict);
  if (verdict.accepted == 0) return;

  const OptimizerOptions& options = update.options;
  const auto flat = [&](const float* data) { return memory_.view(data, {update.count}); };
  const at::Tensor parameters = flat(update.parameters);
  const at::Tensor first = flat(update.first_moments);
  const at::Tensor decay = parameters * options.weight_decay;
  if (!options.decay_norms_and_biases) decay.narrow(0, 0, update.first_weight).zero_();
  const at::Tensor gradient = flat(update.gradients) * verdict.gradient_factor;
  if (options.kind != OptimizerKind::kAdamW) gradient.add_(decay);

  at::Tensor direction;
  if (options.kind == OptimizerKind::kSgd) {
    first.mul_(options.momentum).add_(gradient);
    direction = options.nesterov ? gradient + options.momentum * first : first;
  } else if (options.kind == OptimizerKind::kRmsProp) {
    const at::Tensor second = flat(update.second_moments);
    second.lerp_(gradient.square(), 1 - options.alpha);
    direction = first.mul_(options.momentum).add_(gradient / (second.sqrt() + options.eps));
  } else {
    const at::Tensor second = flat(update.second_moments);
    first.lerp_(gradient, 1 - options.beta1);
    second.lerp_(gradient.square(), 1 - options.beta2);
    direction = first / (1 - std::pow(options.beta1, counters.steps)) /
                ((second / (1 - std::pow(options.beta2, counters.steps))).sqrt() + options.eps);
    if (options.kind == OptimizerKind::kAdamW) direction.add_(decay);
  }
  parameters.sub_(direction * memory_.read(update.learning_rate));
}

void ReferenceKernels::update_statistics(const ModelView& model, const StatisticsUpdate& update) {
  if (update.verdict != nullptr && memory_.read(update.verdict).accepted == 0) return;
  for (const WeightLayer& layer : std::span(model.host_layers, model.layer_count)) {
    if (!update.norms || !layer.has_norm) continue;
    const auto channel = [&](const float* array) {
      return memory_.view(array + layer.first_channel, {layer.channels});
    };
    const ChannelArrays& arrays = model.channels;
    channel(arrays.running_mean).lerp_(channel(arrays.batch_mean), layer.norm_momentum);
    channel(arrays.running_variance).lerp_(channel(arrays.batch_variance), layer.norm_momentum);
  }
  if (update.range_rates == nullptr || model.quantizer_count == 0) return;
  memory_.view(model.ranges, {model.quantizer_count, 2})
      .lerp_(memory_.view(model.observed, {model.quantizer_count, 2}),
             memory_.view(update.range_rates, {model.quantizer_count, 1}));
}

void ReferenceKernels::fit_grids(const ValueRange* ranges, const Scheme* schemes, Grid* grids,
                                 int count) {
  for (int i = 0; i < count; ++i) {
    memory_.write(grids + i, fit_grid(memory_.read(ranges + i), memory_.read(schemes + i)));
  }
}

}  // namespace qat::reference
