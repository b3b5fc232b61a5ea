#include <ATen/TensorOperators.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>

#include "core/kernels/reference/activation.h"
#include "core/kernels/reference/operators.h"

namespace qat::reference {
namespace {

// One layer, with its weights as a matrix and its per-channel values as columns.
struct LayerTensors {
  LayerTensors(const Memory& device_memory, const ModelView& model, int index)
      : memory(device_memory),
        layer(model.host_layers[index]),
        weights(matrix(model.weights + layer.first_weight)),
        shaped(layer.tanh_weights ? weights.tanh() : weights),
        grids(memory.view(model.channels.weight_grid + layer.first_channel, {layer.channels, 4})),
        scale(grids.narrow(1, 0, 1)),
        lowest(grids.narrow(1, 2, 1) - grids.narrow(1, 1, 1)),
        highest(grids.narrow(1, 3, 1) - grids.narrow(1, 1, 1)),
        deviation((column(model.channels.running_variance) + layer.norm_eps).sqrt()),
        factor(scale.new_ones(scale.sizes())),
        fold(factor),
        bias(column(model.channels.beta)) {
    if (!layer.has_norm) return;
    factor = column(model.channels.gamma) / deviation;
    bias = bias - factor * column(model.channels.running_mean);
    if (layer.folds_norm) fold = factor;
  }

  [[nodiscard]] at::Tensor matrix(const void* data, c10::ScalarType type = at::kFloat) const {
    return memory.view(data, {layer.channels, layer.fan_in}, type);
  }

  [[nodiscard]] at::Tensor column(const float* array) const {
    return memory.view(array + layer.first_channel, {layer.channels, 1});
  }

  [[nodiscard]] bool started(Mode mode) const {
    return mode.quantize && mode.step >= layer.start_step;
  }

  [[nodiscard]] at::Tensor positions() const { return shaped * fold * scale.reciprocal(); }
  [[nodiscard]] at::Tensor codes() const {
    return round_to_integers(positions(), layer.rounding).clamp(lowest, highest);
  }
  [[nodiscard]] at::Tensor unclipped() const {
    if (layer.clips_only) return (positions() > lowest) * (positions() < highest);
    return codes() == round_to_integers(positions(), layer.rounding);
  }

  [[nodiscard]] at::Tensor short_biases() const {
    const float step = power_of_two_from(larger(bias.abs().max().item<float>() / 128, kMinScale));
    return round_to_integers(bias / step, layer.rounding).clamp(-128, 127) * step;
  }

  const Memory& memory;
  WeightLayer layer;
  at::Tensor weights;
  at::Tensor shaped;
  at::Tensor grids;
  at::Tensor scale;
  at::Tensor lowest;
  at::Tensor highest;
  at::Tensor deviation;
  at::Tensor factor;
  at::Tensor fold;
  at::Tensor bias;
};

}  // namespace

void ReferenceKernels::stage_weights(const ModelView& model, Mode mode) {
  const c10::ScalarType type = scalar_type(model.type);
  for (int index = 0; index < model.layer_count; ++index) {
    const LayerTensors t(memory_, model, index);
    const bool divides = mode.batch_statistics && t.layer.folds_norm;
    const at::Tensor codes = t.codes();
    const at::Tensor coded = t.started(mode) && divides
                                 ? codes.any(1, true)
                                 : t.scale.new_full(t.scale.sizes(), t.started(mode), at::kBool);
    const at::Tensor unit = at::where(coded, t.scale / kCodeUnit, 1);
    const char* staged = static_cast<const char*>(model.staged_weights) +
                         t.layer.first_weight * c10::elementSize(type);
    t.matrix(staged, type).copy_(at::where(coded, codes * kCodeUnit, t.weights));
    t.column(model.channels.coded).copy_(coded);
    t.column(model.channels.gain)
        .copy_(at::where(coded * t.layer.folds_norm, unit, unit * t.factor));
    t.column(model.channels.shift)
        .copy_(t.started(mode) && t.layer.short_biases ? t.short_biases() : t.bias);
    t.column(model.channels.unfold).copy_(at::where(coded * divides, unit / t.factor, unit));
  }
}

void ReferenceKernels::collect_gradients(const ModelView& model, Mode mode, int first_layer,
                                         std::span<const void* const> staged_gradients,
                                         bool accumulate) {
  const auto store = [&](const at::Tensor& slot, const at::Tensor& value) {
    slot.copy_(accumulate ? slot + value : value);
  };
  const ChannelArrays& arrays = model.channels;
  int index = first_layer;
  for (const void* staged_gradient : staged_gradients) {
    const LayerTensors t(memory_, model, index++);
    const bool reads_codes = mode.quantize && mode.step >= t.layer.input_start_step;
    const float unit = memory_.unit(reads_codes ? model.grids + t.layer.input_quantizer : nullptr);
    const at::Tensor staged =
        t.matrix(staged_gradient, scalar_type(model.type)).to(at::kFloat) * unit;
    const at::Tensor coded = t.column(arrays.coded) != 0;

    // The chain rule through FQ(W * k), and through "/ k" while batch norm is live.
    const at::Tensor quantized = staged * kCodeUnit / t.scale;
    const at::Tensor folded =
        quantized * (t.layer.has_soft_rounding
                         ? soft_rounding_slope(t.positions(), t.lowest, t.highest)
                         : t.unclipped());
    const at::Tensor shaped = folded * t.fold;
    store(
        t.matrix(model.weight_gradients + t.layer.first_weight),
        at::where(coded, t.layer.tanh_weights ? shaped * (1 - t.shaped.square()) : shaped, staged));
    store(t.column(arrays.beta_gradient), t.column(arrays.gradient_sum));
    if (t.layer.learns_scale) {
      const at::Tensor inside = (t.codes() - t.positions()) * !t.layer.clips_only;
      const at::Tensor by_scale = quantized * at::where(t.unclipped(), inside, t.codes());
      store(t.column(arrays.stretch_gradient),
            at::where(coded, by_scale.sum(1, true) * t.scale, 0));
    }
    if (!t.layer.has_norm) continue;

    const at::Tensor folds = coded * t.layer.folds_norm;
    const at::Tensor moment = t.column(arrays.gradient_moment);
    at::Tensor factor = (folded * t.shaped).sum(1, true);
    if (mode.batch_statistics) {
      factor = factor - (quantized * t.codes() * t.scale).sum(1, true) / t.factor;
      store(t.column(arrays.gamma_gradient), moment + at::where(folds, factor / t.deviation, 0));
    } else {
      factor = at::where(folds, factor, moment * unit * t.column(arrays.unfold)) -
               t.column(arrays.running_mean) * t.column(arrays.gradient_sum);
      store(t.column(arrays.gamma_gradient), factor / t.deviation);
    }
  }
}

void ReferenceKernels::fit_weight_scales(const ModelView& model, bool frozen) {
  for (int index = 0; index < model.layer_count; ++index) {
    const LayerTensors t(memory_, model, index);
    const WeightLayer& layer = t.layer;
    if (layer.start_step == kNever) continue;
    const at::Tensor folded = t.shaped * t.fold;
    at::Tensor extremes = at::stack({-folded.amin(1), folded.amax(1), t.bias.abs().flatten()}, 1);
    if (!layer.per_channel) extremes = extremes.amax(0, true).expand_as(extremes);
    extremes = extremes.clamp_min(0).cpu();
    const at::Tensor clips = t.column(model.channels.weight_clip).cpu();
    const at::Tensor grids = t.grids.cpu();
    const float input_scale =
        layer.bias_limit > 0 ? memory_.read(model.grids + layer.input_quantizer).scale : 0;
    for (int c = 0; c < layer.channels; ++c) {
      const auto row = extremes.accessor<float, 2>()[c];
      const float clip = clips.const_data_ptr<float>()[c];
      const float least =
          layer.bias_limit > 0 ? scale_for_bias(row[2], input_scale, layer.bias_limit) : 0;
      Grid& grid = static_cast<Grid*>(grids.data_ptr())[c];
      if (!frozen) grid = fit_grid({clip * row[0], clip * row[1]}, layer.scheme);
      grid = with_least_scale(grid, frozen ? least : kBiasRoom * least, layer.scheme);
    }
    t.grids.copy_(grids);
  }
}

void ReferenceKernels::dampen_oscillations(const ModelView& model, Mode mode,
                                           const float* strength) {
  for (int index = 0; index < model.layer_count; ++index) {
    const LayerTensors t(memory_, model, index);
    if (!t.layer.oscillates || !t.started(mode)) continue;
    const at::Tensor distance = (t.weights * t.fold - t.codes() * t.scale) * t.unclipped();
    t.matrix(model.weight_gradients + t.layer.first_weight)
        .add_(2 * memory_.read(strength) * distance * t.fold / t.layer.fan_in);
  }
}

void ReferenceKernels::freeze_oscillations(const ModelView& model, Mode mode,
                                           const Oscillations& oscillations) {
  if (oscillations.verdict != nullptr && memory_.read(oscillations.verdict).accepted == 0) return;
  for (int index = 0; index < model.layer_count; ++index) {
    const LayerTensors t(memory_, model, index);
    if (!t.layer.oscillates) continue;
    const auto of_layer = [&](const float* array) {
      return t.matrix(array + t.layer.first_weight);
    };
    const at::Tensor code = of_layer(oscillations.code);
    const at::Tensor direction = of_layer(oscillations.direction);
    const at::Tensor frequency = of_layer(oscillations.frequency);
    const at::Tensor mean = of_layer(oscillations.mean_code);
    if (oscillations.verdict == nullptr || !t.started(mode)) {
      mean.copy_(code.copy_(t.codes()));
      continue;
    }
    const auto set = [](const at::Tensor& state, const at::Tensor& where, const at::Tensor& value) {
      state.copy_(at::where(where, value, state));
    };
    const at::Tensor step = t.scale / t.fold;
    const at::Tensor free = (frequency != kFrozenWeight) * step.isfinite();
    const at::Tensor change = t.codes() - code;
    const at::Tensor turned = (change * direction < 0).to(at::kFloat);
    set(direction, free * (change != 0), change);
    set(frequency, free, frequency.lerp(turned, kOscillationMomentum));
    set(mean, free, mean.lerp(t.codes(), kOscillationMomentum));
    set(code, free, t.codes());
    const at::Tensor freezes = free * (frequency > memory_.read(oscillations.threshold));
    frequency.masked_fill_(freezes, kFrozenWeight);
    set(code, freezes, mean.round());
    set(t.weights, (frequency == kFrozenWeight) * step.isfinite(), code * step);
  }
}

}  // namespace qat::reference
