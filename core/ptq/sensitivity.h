#pragma once

#include <vector>

#include "core/ptq/stream.h"

namespace qat {

// What a tensor of the float model holds, and how much it matters. Each has a double for each
// channel, on the CPU, and is the same on every rank.
struct ChannelProfile {
  at::Tensor peak;  // The largest magnitude.
  at::Tensor tail;  // sqrt(E x^4 / E x^2), which a rare outlier hardly moves.
  at::Tensor variance;
  // What noise of variance 1 in all of its pixels adds to the mean square error of the logits.
  at::Tensor cost;
  // Only of a product on tokens, and a float on the device for each position instead: how the cost
  // of all channels is shared among them, with a mean of 1.
  at::Tensor places;
};

struct NodeProfile {
  ChannelProfile output;
  // With weights: before the residual and the activation. The cost leaves out what a ReLU drops.
  ChannelProfile product;
};

// For each node of `floats`, from a random direction of the logits that is sent backward.
std::vector<NodeProfile> measure_sensitivity(const PassContext& context, const Model& floats,
                                             const Chunks& images);

}  // namespace qat
