#pragma once

// The end of a step, one index at a time.

#include "core/kernels/arguments.h"

namespace qat {

QAT_HOST_DEVICE void judge_step(const ParameterUpdate& update) {
  OptimizerCounters& counters = *update.counters;
  Verdict& verdict = *update.verdict;
  const float norm = *update.gradient_norm / counters.loss_scale;
  const bool forward_finite = fabsf(*update.forward_checksum) < kInfinity;
  const bool accepted = forward_finite && norm < kInfinity;
  const bool curable = update.scales_loss && forward_finite && counters.loss_scale > 1;
  const float clip = update.clip_norm > 0 ? smaller(update.clip_norm / (norm + 1e-6F), 1) : 1.0F;
  verdict = {accepted ? 1.0F : 0.0F, accepted || curable ? 0.0F : 1.0F, norm};
  if (!accepted) {
    if (curable) counters = {counters.steps, counters.loss_scale / 2, 0};
    return;
  }
  verdict.gradient_factor = clip / counters.loss_scale;
  const double steps = counters.steps += 1;
  verdict.first_correction = static_cast<float>(1 / (1 - pow(update.options.beta1, steps)));
  verdict.second_correction = static_cast<float>(1 / sqrt(1 - pow(update.options.beta2, steps)));
  if (update.scales_loss && ++counters.steps_at_this_scale >= kStepsToDoubleLossScale) {
    counters = {counters.steps, counters.loss_scale * 2, 0};
  }
}

// torch.optim's rules. The host makes one, so that a GPU converts no doubles.
template <OptimizerKind kKind>
class OptimizerRule {
 public:
  explicit OptimizerRule(const ParameterUpdate& update)
      : parameters_(update.parameters),
        gradients_(update.gradients),
        first_moments_(update.first_moments),
        second_moments_(update.second_moments),
        first_decayed_(update.options.decay_norms_and_biases ? 0 : update.first_weight),
        weight_decay_(static_cast<float>(update.options.weight_decay)),
        momentum_(static_cast<float>(update.options.momentum)),
        first_rate_(static_cast<float>(1 - update.options.beta1)),
        second_rate_(static_cast<float>(
            1 - (kKind == OptimizerKind::kRmsProp ? update.options.alpha : update.options.beta2))),
        eps_(static_cast<float>(update.options.eps)),
        nesterov_(update.options.nesterov) {}

  QAT_HOST_DEVICE void apply(int64_t i, const Verdict& verdict, float learning_rate) const {
    const float parameter = parameters_[i];
    const float decay = (i >= first_decayed_ ? weight_decay_ : 0.0F) * parameter;
    float gradient = gradients_[i] * verdict.gradient_factor;
    if constexpr (kKind != OptimizerKind::kAdamW) gradient += decay;

    float first = first_moments_[i];
    float direction = 0;
    if constexpr (kKind == OptimizerKind::kSgd) {
      first = momentum_ * first + gradient;
      direction = nesterov_ ? gradient + momentum_ * first : first;
    } else {
      float second = second_moments_[i];
      second += second_rate_ * (gradient * gradient - second);
      second_moments_[i] = second;
      if constexpr (kKind == OptimizerKind::kRmsProp) {
        first = momentum_ * first + gradient / (sqrtf(second) + eps_);
        direction = first;
      } else {
        first += first_rate_ * (gradient - first);
        direction =
            first * verdict.first_correction / (sqrtf(second) * verdict.second_correction + eps_);
      }
    }
    if constexpr (kKind == OptimizerKind::kAdamW) direction += decay;
    first_moments_[i] = first;
    parameters_[i] = parameter - learning_rate * direction;
  }

 private:
  float* parameters_;
  const float* gradients_;
  float* first_moments_;
  float* second_moments_;
  int64_t first_decayed_;
  float weight_decay_;
  float momentum_;
  float first_rate_;
  float second_rate_;
  float eps_;
  bool nesterov_;
};

template <class Use>
void with_optimizer_rule(const ParameterUpdate& update, const Use& use) {
  using enum OptimizerKind;
  switch (update.options.kind) {
    case kSgd:
      return use(OptimizerRule<kSgd>(update));
    case kAdam:
      return use(OptimizerRule<kAdam>(update));
    case kAdamW:
      return use(OptimizerRule<kAdamW>(update));
    case kRmsProp:
      return use(OptimizerRule<kRmsProp>(update));
  }
}

QAT_HOST_DEVICE float moved_towards(float value, float goal, float rate) {
  return value + rate * (goal - value);
}

// Indices count the channels, then the quantizers.
QAT_HOST_DEVICE void update_statistic(const ModelView& model, const StatisticsUpdate& update,
                                      int index) {
  if (update.verdict != nullptr && update.verdict->accepted == 0) return;
  if (index < model.channel_count) {
    const int layer = model.layer_of_channel[index];
    if (!update.norms || layer < 0 || !model.layers[layer].has_norm) return;
    const float rate = model.layers[layer].norm_momentum;
    const ChannelArrays& arrays = model.channels;
    float& mean = arrays.running_mean[index];
    float& variance = arrays.running_variance[index];
    mean = moved_towards(mean, arrays.batch_mean[index], rate);
    variance = moved_towards(variance, arrays.batch_variance[index], rate);
  } else if (update.range_rates != nullptr) {
    const int quantizer = index - model.channel_count;
    const float rate = update.range_rates[quantizer];
    const ValueRange seen = model.observed[quantizer];
    ValueRange& range = model.ranges[quantizer];
    range = {moved_towards(range.below, seen.below, rate),
             moved_towards(range.above, seen.above, rate)};
  }
}

}  // namespace qat
