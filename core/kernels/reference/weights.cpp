#include <ATen/TensorOperators.h>
#include <ATen/ops/where.h>

#include "core/kernels/reference/operators.h"

namespace qat::reference {
namespace {

// One layer, with its weights as a matrix and its per-channel values as columns.
struct LayerTensors {
  LayerTensors(const Memory& device_memory, const ModelView& model, int index)
      : memory(device_memory),
        layer(model.host_layers[index]),
        weights(matrix(model.weights + layer.first_weight)),
        scale(column(model.channels.weight_scale)),
        deviation((column(model.channels.running_variance) + layer.norm_eps).sqrt()),
        factor(scale.new_ones(scale.sizes())),
        bias(column(model.channels.beta)) {
    if (!layer.has_norm) return;
    factor = column(model.channels.gamma) / deviation;
    bias = bias - factor * column(model.channels.running_mean);
  }

  [[nodiscard]] at::Tensor matrix(const void* data, c10::ScalarType type = at::kFloat) const {
    return memory.view(data, {layer.channels, layer.fan_in}, type);
  }

  [[nodiscard]] at::Tensor column(const float* array) const {
    return memory.view(array + layer.first_channel, {layer.channels, 1});
  }

  [[nodiscard]] at::Tensor unclipped_codes() const {
    return (weights * factor * scale.reciprocal()).round();
  }

  [[nodiscard]] at::Tensor codes() const {
    return unclipped_codes().clamp(-layer.weight_limit, layer.weight_limit);
  }

  const Memory& memory;
  WeightLayer layer;
  at::Tensor weights;
  at::Tensor scale;
  at::Tensor deviation;
  at::Tensor factor;
  at::Tensor bias;
};

}  // namespace

void ReferenceKernels::stage_weights(const ModelView& model, Mode mode) {
  const c10::ScalarType type = scalar_type(model.type);
  for (int index = 0; index < model.layer_count; ++index) {
    const LayerTensors t(memory_, model, index);
    const bool live = mode.live_norm && t.layer.has_norm;
    const at::Tensor codes = t.codes();
    const at::Tensor coded = mode.quantize && live
                                 ? codes.any(1, true)
                                 : t.scale.new_full(t.scale.sizes(), mode.quantize, at::kBool);
    const at::Tensor unit = t.scale / kCodeUnit;
    const char* staged = static_cast<const char*>(model.staged_weights) +
                         t.layer.first_weight * c10::elementSize(type);
    t.matrix(staged, type).copy_(at::where(coded, codes * kCodeUnit, t.weights));
    t.column(model.channels.coded).copy_(coded);
    t.column(model.channels.gain).copy_(at::where(coded, unit, t.factor));
    t.column(model.channels.shift).copy_(t.bias);
    t.column(model.channels.unfold).copy_(at::where(coded * live, unit / t.factor, 1));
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
    const at::Tensor staged =
        t.matrix(staged_gradient, scalar_type(model.type)).to(at::kFloat) *
        memory_.unit(mode.quantize ? model.grids + t.layer.input_quantizer : nullptr);
    const at::Tensor coded = t.column(arrays.coded) != 0;

    // The chain rule through FQ(W * k), and through "/ k" while batch norm is live.
    const at::Tensor quantized = staged * kCodeUnit / t.scale;
    const at::Tensor folded = quantized * (t.codes() == t.unclipped_codes());
    at::Tensor factor = (folded * t.weights).sum(1, true);
    if (mode.live_norm) {
      factor = factor - (quantized * t.codes() * t.scale).sum(1, true) / t.factor;
    } else {
      factor = factor - t.column(arrays.running_mean) * t.column(arrays.gradient_sum);
    }

    store(t.matrix(model.weight_gradients + t.layer.first_weight),
          at::where(coded, folded * t.factor, staged));
    store(t.column(arrays.beta_gradient), t.column(arrays.gradient_sum));
    if (t.layer.has_norm) {
      store(t.column(arrays.gamma_gradient),
            t.column(arrays.gradient_moment) + at::where(coded, factor / t.deviation, 0));
    }
  }
}

void ReferenceKernels::fit_weight_scales(const ModelView& model, bool frozen) {
  for (int index = 0; index < model.layer_count; ++index) {
    const LayerTensors t(memory_, model, index);
    const float input_scale = memory_.read(model.grids + t.layer.input_quantizer).scale;
    const at::Tensor largest = (t.weights * t.factor).abs().amax(1).cpu();
    const at::Tensor biases = t.bias.cpu();
    const at::Tensor scales = t.scale.cpu();
    for (int c = 0; c < t.layer.channels; ++c) {
      const float bias = biases.const_data_ptr<float>()[c];
      float& scale = scales.data_ptr<float>()[c];
      scale = frozen ? larger(scale, scale_for_bias(bias, input_scale))
                     : fit_weight_scale(largest.const_data_ptr<float>()[c], t.layer.weight_limit,
                                        bias, input_scale);
    }
    t.scale.copy_(scales);
  }
}

}  // namespace qat::reference
