#pragma once

// One output channel's weights. `Lanes` is whatever shares out the work on them: a CPU's vector
// unit or a GPU's warp. It offers each(n, f), sum(n, f), max(n, f) and is_first().

#include "core/kernels/arithmetic/elements.h"

namespace qat {

QAT_HOST_DEVICE bool has_started(int32_t start_step, Mode mode) {
  return mode.quantize && mode.step >= start_step;
}

QAT_HOST_DEVICE FoldedNorm folded_norm(const ChannelArrays& arrays, const WeightLayer& layer,
                                       int c) {
  if (!layer.has_norm) return {1, arrays.beta[c]};
  return fold_norm(arrays.gamma[c], arrays.beta[c], arrays.running_mean[c],
                   arrays.running_variance[c], layer.norm_eps);
}

struct WeightRow {
  const WeightLayer& layer;
  int64_t offset_in_layer;
  int64_t offset;
  FoldedNorm norm;
  float fold;  // What its weights are multiplied by before they are rounded.

  QAT_HOST_DEVICE WeightRow(const ModelView& model, int c)
      : layer(model.layers[model.layer_of_channel[c]]),
        offset_in_layer(int64_t{c - layer.first_channel} * layer.fan_in),
        offset(layer.first_weight + offset_in_layer),
        norm(folded_norm(model.channels, layer, c)),
        fold(layer.folds_norm ? norm.factor : 1.0F) {}
};

// Gives each weight as it is before folding and rounding.
template <bool kSquashes>
struct ShapedWeights {
  const float* weights;

  QAT_HOST_DEVICE float operator()(int i) const {
    return kSquashes ? hyperbolic_tangent(weights[i]) : weights[i];
  }

  // The slope of operator(), from its result.
  static QAT_HOST_DEVICE float slope(float shaped) {
    return kSquashes ? 1 - shaped * shaped : 1.0F;
  }
};

// Calls use(ShapedWeights), so that the usual loops have no tanh in them.
template <class Use>
QAT_HOST_DEVICE void with_shaped_weights(const ModelView& model, const WeightRow& row,
                                         const Use& use) {
  if (row.layer.tanh_weights) {
    use(ShapedWeights<true>{model.weights + row.offset});
  } else {
    use(ShapedWeights<false>{model.weights + row.offset});
  }
}

}  // namespace qat
