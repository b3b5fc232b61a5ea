#pragma once

// What happens to one output channel's weights. `Lanes` is whatever shares out the work: a CPU's
// vector unit or a GPU's warp. It offers each(n, f), sum(n, f), max(n, f) and is_first().

#include "core/kernels/arithmetic/elements.h"

namespace qat {

struct WeightRow {
  WeightLayer layer;
  int64_t offset_in_layer;
  int64_t offset;
  FoldedNorm norm;

  QAT_HOST_DEVICE WeightRow(const ModelView& model, int c)
      : layer(model.layers[model.layer_of_channel[c]]),
        offset_in_layer(int64_t{c - layer.first_channel} * layer.fan_in),
        offset(layer.first_weight + offset_in_layer),
        norm{1, model.channels.beta[c]} {
    if (!layer.has_norm) return;
    const ChannelArrays& arrays = model.channels;
    norm = fold_norm(arrays.gamma[c], arrays.beta[c], arrays.running_mean[c],
                     arrays.running_variance[c], layer.norm_eps);
  }

  template <class Lanes>
  [[nodiscard]] QAT_HOST_DEVICE float largest_folded(const Lanes& lanes,
                                                     const ModelView& model) const {
    const float* weights = model.weights + offset;
    return lanes.max(layer.fan_in, [=](int i) { return fabsf(weights[i]); }) * fabsf(norm.factor);
  }
};

template <class T, class Lanes>
QAT_HOST_DEVICE void stage_row(const Lanes& lanes, const ModelView& model, Mode mode, int c) {
  const WeightRow row(model, c);
  const ChannelArrays& arrays = model.channels;
  const float* weights = model.weights + row.offset;
  T* staged = static_cast<T*>(model.staged_weights) + row.offset;
  const bool live = mode.live_norm && row.layer.has_norm;
  const float factor = row.norm.factor;
  const float scale = arrays.weight_scale[c];
  const float inverse_scale = 1 / scale;
  const float limit = row.layer.weight_limit;

  // Live batch norm divides the factor out again, which cannot undo codes that are all zero. Such a
  // channel keeps its float weights, so that its statistics stay true and gamma can grow back.
  const bool coded =
      mode.quantize && (!live || row.largest_folded(lanes, model) * inverse_scale > 0.5F);
  if (coded) {
    lanes.each(row.layer.fan_in, [=](int i) {
      staged[i] = T(weight_code(weights[i] * factor, inverse_scale, limit) * kCodeUnit);
    });
  } else {
    lanes.each(row.layer.fan_in, [=](int i) { staged[i] = T(weights[i]); });
  }
  if (!lanes.is_first()) return;
  arrays.coded[c] = coded ? 1.0F : 0.0F;
  arrays.gain[c] = coded ? scale / kCodeUnit : factor;
  arrays.shift[c] = row.norm.bias;
  arrays.unfold[c] = coded && live ? scale / kCodeUnit / factor : 1.0F;
}

template <class T, class Lanes>
QAT_HOST_DEVICE void collect_row(const Lanes& lanes, const ModelView& model, Mode mode, int c,
                                 const void* layer_gradient, bool accumulate) {
  const WeightRow row(model, c);
  const ChannelArrays& arrays = model.channels;
  const float* weights = model.weights + row.offset;
  const T* staged = static_cast<const T*>(layer_gradient) + row.offset_in_layer;
  float* gradients = model.weight_gradients + row.offset;
  const bool live = mode.live_norm && row.layer.has_norm;
  const float input_unit = mode.quantize ? unit_of(model.grids + row.layer.input_quantizer) : 1.0F;
  const auto store = [=](float* slot, float value) { *slot = accumulate ? *slot + value : value; };

  float gamma_gradient = arrays.gradient_moment[c];
  if (arrays.coded[c] != 0) {
    const float factor = row.norm.factor;
    const float scale = arrays.weight_scale[c];
    const float inverse_scale = 1 / scale;
    const float limit = row.layer.weight_limit;
    const float to_folded = input_unit * kCodeUnit * inverse_scale;
    // The factor acts where it is folded in and, under live batch norm, where it is divided out.
    const float unfolded_step = live ? scale / factor : 0.0F;
    float factor_gradient = lanes.sum(row.layer.fan_in, [=](int i) {
      const float gradient = static_cast<float>(staged[i]) * to_folded;
      const float folded = weights[i] * factor;
      const float passed = fabsf(folded * inverse_scale) < limit + 0.5F ? gradient : 0.0F;
      store(gradients + i, passed * factor);
      return passed * weights[i] -
             gradient * (weight_code(folded, inverse_scale, limit) * unfolded_step);
    });
    if (!live) factor_gradient -= arrays.running_mean[c] * arrays.gradient_sum[c];
    gamma_gradient += factor_gradient / sqrtf(arrays.running_variance[c] + row.layer.norm_eps);
  } else {
    lanes.each(row.layer.fan_in,
               [=](int i) { store(gradients + i, static_cast<float>(staged[i]) * input_unit); });
  }
  if (!lanes.is_first()) return;
  if (row.layer.has_norm) store(arrays.gamma_gradient + c, gamma_gradient);
  store(arrays.beta_gradient + c, arrays.gradient_sum[c]);
}

template <class Lanes>
QAT_HOST_DEVICE void fit_row(const Lanes& lanes, const ModelView& model, bool frozen, int c) {
  const WeightRow row(model, c);
  const float input_scale = model.grids[row.layer.input_quantizer].scale;
  const float largest = frozen ? 0.0F : row.largest_folded(lanes, model);
  if (!lanes.is_first()) return;
  float& scale = model.channels.weight_scale[c];
  scale = frozen ? larger(scale, scale_for_bias(row.norm.bias, input_scale))
                 : fit_weight_scale(largest, row.layer.weight_limit, row.norm.bias, input_scale);
}

}  // namespace qat
