#pragma once

#include "core/ptq/stream.h"

namespace qat {

// How a layer's input in the quantized model relates to the error that it inherits: what the float
// layer gives less what its float weights make of that input, with the residual's error.
// These are floats on the CPU, for each group of a convolution, and the same on every rank.
struct LayerMoments {
  int64_t samples = 0;
  at::Tensor input_mean;  // groups x 1 x fan-in
  at::Tensor error_mean;  // groups x 1 x outputs
  // Covariances, if they were asked for.
  at::Tensor inputs;  // groups x fan-in x fan-in
  at::Tensor errors;  // groups x fan-in x outputs
};

// Both streams stand before the node `first`. They may be one and the same. With
// `token_weights`, it takes every token of every image, and each counts by that of its position.
LayerMoments measure_layer(const PassContext& context, Stream& floats, Stream& quantized,
                           NodeId first, NodeId id, bool with_covariances,
                           const at::Tensor& token_weights = {});

// The pixels of a map that a window reads for some of its positions, which count over all images:
// positions x places in the window x channels, in real units.
at::Tensor gather_patches(const Operand& map, const Window& window, const at::Tensor& positions);

}  // namespace qat
