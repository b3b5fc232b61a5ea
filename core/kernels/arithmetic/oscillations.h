#pragma once

// The two remedies for weights that swing between two codes, one channel at a time.

#include "core/kernels/arithmetic/weight_row.h"

namespace qat {

template <class Lanes>
QAT_HOST_DEVICE void dampen_row(const Lanes& lanes, const ModelView& model, Mode mode,
                                float strength, int c) {
  const WeightRow row(model, c);
  if (!row.layer.oscillates || !has_started(row.layer.start_step, mode)) return;
  const Grid grid = model.channels.weight_grid[c];
  const Coder coder(grid, row.layer.rounding);
  const float* weights = model.weights + row.offset;
  float* gradients = model.weight_gradients + row.offset;
  const float fold = row.fold;
  const float margin = pass_margin(row.layer.clips_only);
  const float pull = 2 * strength * fold / static_cast<float>(row.layer.fan_in);
  lanes.each(row.layer.fan_in, [=](int i) {
    const float folded = weights[i] * fold;
    gradients[i] += pull * coder.pass(folded, folded - coder.steps(folded) * grid.scale, margin);
  });
}

// A pinned weight is put back on its code after every step, so nothing else needs to know of it.
template <class Lanes>
QAT_HOST_DEVICE void freeze_row(const Lanes& lanes, const ModelView& model, Mode mode,
                                const Oscillations& state, int c) {
  const WeightRow row(model, c);
  if (!row.layer.oscillates || (state.verdict != nullptr && state.verdict->accepted == 0)) return;
  const Grid grid = model.channels.weight_grid[c];
  const Coder coder(grid, row.layer.rounding);
  const float fold = row.fold;
  float* weights = model.weights + row.offset;
  float* codes = state.code + row.offset;
  float* directions = state.direction + row.offset;
  float* frequencies = state.frequency + row.offset;
  float* means = state.mean_code + row.offset;
  if (state.verdict == nullptr || !has_started(row.layer.start_step, mode)) {
    lanes.each(row.layer.fan_in,
               [=](int i) { means[i] = codes[i] = coder.steps(weights[i] * fold); });
    return;
  }
  const float step = grid.scale / fold;
  if (!(fabsf(step) < kInfinity)) return;

  lanes.each(row.layer.fan_in, [=, threshold = *state.threshold](int i) {
    if (frequencies[i] != kFrozenWeight) {
      const float code = coder.steps(weights[i] * fold);
      const float change = code - codes[i];
      const float turned = change * directions[i] < 0 ? 1.0F : 0.0F;
      if (change != 0) directions[i] = change;
      frequencies[i] += kOscillationMomentum * (turned - frequencies[i]);
      means[i] += kOscillationMomentum * (code - means[i]);
      codes[i] = code;
      if (frequencies[i] <= threshold) return;
      frequencies[i] = kFrozenWeight;
      codes[i] = rounded(means[i]);
    }
    weights[i] = codes[i] * step;
  });
}

}  // namespace qat
