#pragma once

#include "core/ptq/layer_moments.h"
#include "core/ptq/layer_state.h"

namespace qat {

// The covariance of so many inputs takes 256 MB.
inline constexpr int64_t kMostCompensatedInputs = 8192;

bool can_compensate(const Model& model, NodeId id);

// Gives a layer of `model` the grids and codes with which its output is nearest to that in
// `floats`. Least squares first fit the weights to the quantized input. Then, as in GPTQ (Frantar
// et al., 2023), they are rounded one input after another, and the later ones make up for the
// errors so far, as far as their inputs are alike. That is tried on several grids. Zeros stay
// zeros. Without `centred`, the weights must also do what correct_biases() would.
void compensate_rounding(const Model& model, const Model& floats, NodeId id, LayerMoments moments,
                         bool centred);

// Gives the layer's output, with the codes that it has, the same mean as in `floats`.
void correct_biases(const Model& model, const Model& floats, NodeId id,
                    const LayerMoments& moments);

}  // namespace qat
