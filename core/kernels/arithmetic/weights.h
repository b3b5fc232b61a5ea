#pragma once

// A channel's weights on their way to a convolution, their gradients on the way back, and their
// grid.

#include "core/kernels/arithmetic/weight_row.h"

namespace qat {

template <class Lanes>
QAT_HOST_DEVICE float staged_bias(const Lanes& lanes, const ModelView& model,
                                  const WeightRow& row) {
  const WeightLayer& layer = row.layer;
  if (!layer.short_biases) return row.norm.bias;
  const float largest = lanes.max(layer.channels, [&](int i) {
    return fabsf(folded_norm(model.channels, layer, layer.first_channel + i).bias);
  });
  return short_bias(row.norm.bias, largest, layer.rounding);
}

template <class T, class Lanes>
QAT_HOST_DEVICE void stage_row(const Lanes& lanes, const ModelView& model, Mode mode, int c) {
  const WeightRow row(model, c);
  const ChannelArrays& arrays = model.channels;
  T* staged = static_cast<T*>(model.staged_weights) + row.offset;
  const int count = row.layer.fan_in;
  const bool divides = mode.batch_statistics && row.layer.folds_norm;
  const bool started = has_started(row.layer.start_step, mode);
  const float fold = row.fold;
  const Coder coder(arrays.weight_grid[c], row.layer.rounding);

  bool coded = started;
  if (started) {
    with_shaped_weights(model, row, [&](auto shaped) {
      const float largest = lanes.max(count, [=](int i) {
        const float steps = coder.steps(shaped(i) * fold);
        staged[i] = T(steps * kCodeUnit);
        return fabsf(steps);
      });
      // Live batch norm divides the factor out again, which cannot undo codes that are all zero.
      // Such a channel keeps its float weights, so that its statistics stay true and gamma can
      // grow.
      coded = largest > 0 || !divides;
    });
  }
  if (!coded) {
    lanes.each(count,
               [=, weights = model.weights + row.offset](int i) { staged[i] = T(weights[i]); });
  }
  const float bias = started ? staged_bias(lanes, model, row) : row.norm.bias;
  if (!lanes.is_first()) return;
  const float unit = coded ? arrays.weight_grid[c].scale / kCodeUnit : 1.0F;
  const bool folded = coded && row.layer.folds_norm;
  arrays.coded[c] = coded ? 1.0F : 0.0F;
  arrays.gain[c] = folded ? unit : unit * row.norm.factor;
  arrays.shift[c] = bias;
  arrays.unfold[c] = coded && divides ? unit / fold : unit;
}

// What the gradient of a channel's rounded weights gives, besides that of its float ones.
struct RowGradients {
  float fold = 0;
  float stretch = 0;
};

// `rounded(i)` is the gradient of a rounded weight, and `store(i, g)` takes that of the float one.
template <bool kRoundsSoftly, class Lanes, class Shaped, class Rounded, class Store>
QAT_HOST_DEVICE RowGradients unround(const Lanes& lanes, const WeightRow& row, const Grid grid,
                                     bool divides, Shaped shaped, Rounded rounded, Store store) {
  const Coder coder(grid, row.layer.rounding);
  const float fold = row.fold;
  // The factor acts where it is folded in and, under live batch norm, where it is divided out.
  const float unfolded_step = divides ? grid.scale / fold : 0.0F;
  const float margin = pass_margin(row.layer.clips_only);
  RowGradients result;
  result.fold = lanes.sum(row.layer.fan_in, [=](int i) {
    const float weight = shaped(i);
    const float gradient = rounded(i);
    const float passed = kRoundsSoftly
                             ? gradient * soft_rounding_slope(coder.position(weight * fold), grid)
                             : coder.pass(weight * fold, gradient, margin);
    store(i, passed * fold * shaped.slope(weight));
    return passed * weight - gradient * (coder.steps(weight * fold) * unfolded_step);
  });
  if (!row.layer.learns_scale) return result;
  result.stretch =
      grid.scale * lanes.sum(row.layer.fan_in, [=, clips = row.layer.clips_only](int i) {
        const float folded = shaped(i) * fold;
        const float steps = coder.steps(folded);
        return rounded(i) *
               (steps - coder.pass(folded, clips ? steps : coder.position(folded), margin));
      });
  return result;
}

template <class T, class Lanes>
QAT_HOST_DEVICE void collect_row(const Lanes& lanes, const ModelView& model, Mode mode, int c,
                                 const void* layer_gradient, bool accumulate) {
  const WeightRow row(model, c);
  const WeightLayer& layer = row.layer;
  const ChannelArrays& arrays = model.channels;
  const T* staged = static_cast<const T*>(layer_gradient) + row.offset_in_layer;
  const float input_unit = has_started(layer.input_start_step, mode)
                               ? unit_of(model.grids + layer.input_quantizer)
                               : 1.0F;
  const auto store = [=](float* slot, float value) { *slot = accumulate ? *slot + value : value; };
  const auto store_weight = [=, gradients = model.weight_gradients + row.offset](
                                int i, float value) { store(gradients + i, value); };

  const bool coded = arrays.coded[c] != 0;
  RowGradients of_row;
  if (coded) {
    const Grid grid = arrays.weight_grid[c];
    const bool divides = mode.batch_statistics && layer.folds_norm;
    const auto rounded = [=, to_folded = input_unit * kCodeUnit * (1 / grid.scale)](int i) {
      return static_cast<float>(staged[i]) * to_folded;
    };
    with_shaped_weights(model, row, [&](auto shaped) {
      of_row = layer.has_soft_rounding
                   ? unround<true>(lanes, row, grid, divides, shaped, rounded, store_weight)
                   : unround<false>(lanes, row, grid, divides, shaped, rounded, store_weight);
    });
  } else {
    lanes.each(layer.fan_in,
               [=](int i) { store_weight(i, static_cast<float>(staged[i]) * input_unit); });
  }
  if (!lanes.is_first()) return;
  store(arrays.beta_gradient + c, arrays.gradient_sum[c]);
  if (layer.learns_scale) store(arrays.stretch_gradient + c, of_row.stretch);
  if (!layer.has_norm) return;

  const bool folded = coded && layer.folds_norm;
  const float deviation = sqrtf(arrays.running_variance[c] + layer.norm_eps);
  if (mode.batch_statistics) {
    store(arrays.gamma_gradient + c,
          arrays.gradient_moment[c] + (folded ? of_row.fold / deviation : 0.0F));
    return;
  }
  const float of_factor =
      folded ? of_row.fold : arrays.gradient_moment[c] * input_unit * arrays.unfold[c];
  store(arrays.gamma_gradient + c,
        (of_factor - arrays.running_mean[c] * arrays.gradient_sum[c]) / deviation);
}

// The first half of fit_weight_scales(). A scale for a whole layer needs all of its channels.
template <class Lanes>
QAT_HOST_DEVICE void measure_row(const Lanes& lanes, const ModelView& model, bool frozen, int c) {
  const WeightRow row(model, c);
  const WeightLayer& layer = row.layer;
  if (layer.start_step == kNever) return;
  ValueRange extent;
  if (!frozen) {
    with_shaped_weights(model, row, [&](auto shaped) {
      const float fold = row.fold;
      if (layer.scheme.symmetric) {
        extent.above = lanes.max(layer.fan_in, [=](int i) { return fabsf(shaped(i) * fold); });
        return;
      }
      extent = {lanes.max(layer.fan_in, [=](int i) { return -shaped(i) * fold; }),
                lanes.max(layer.fan_in, [=](int i) { return shaped(i) * fold; })};
    });
  }
  if (!lanes.is_first()) return;
  const ChannelArrays& arrays = model.channels;
  arrays.weight_below[c] = extent.below;
  arrays.weight_above[c] = extent.above;
  arrays.least_scale[c] =
      layer.bias_limit > 0 ? scale_for_bias(row.norm.bias, model.grids[layer.input_quantizer].scale,
                                            layer.bias_limit)
                           : 0.0F;
}

template <class Lanes>
QAT_HOST_DEVICE void fit_row(const Lanes& lanes, const ModelView& model, bool frozen, int c) {
  const WeightLayer& layer = model.layers[model.layer_of_channel[c]];
  if (layer.start_step == kNever) return;
  const ChannelArrays& arrays = model.channels;
  const auto pooled = [&](const float* measured) {
    if (layer.per_channel) return measured[c];
    return lanes.max(layer.channels,
                     [first = measured + layer.first_channel](int i) { return first[i]; });
  };
  const float clip = arrays.weight_clip[c];
  const ValueRange range = {clip * pooled(arrays.weight_below), clip * pooled(arrays.weight_above)};
  const float least = pooled(arrays.least_scale);
  if (!lanes.is_first()) return;
  Grid& grid = arrays.weight_grid[c];
  grid = frozen ? with_least_scale(grid, least, layer.scheme)
                : with_least_scale(fit_grid(range, layer.scheme), kBiasRoom * least, layer.scheme);
}

}  // namespace qat
