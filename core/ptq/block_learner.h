#pragma once

#include "core/ptq/layer_state.h"
#include "core/ptq/sensitivity.h"

namespace qat {

// The squared errors of a block's output, as shares of its variance.
struct BlockErrors {
  double before = 0;
  double after = 0;
};

struct BlockTask {
  NodeRange block;
  const Model& floats;
  const Chunks& targets;  // Its outputs of the block.
  const std::vector<NodeProfile>& profiles;
  std::function<void(int64_t steps)> stepped;
};

// Learns the codes, the weights' scales, the biases and the activations' ranges of a block by the
// error of its output, in which each channel counts by its cost to the logits. `quantized` stands
// before the block. It keeps only what is better on images that it has not learned from.
BlockErrors reconstruct_block(const PassContext& context, Stream& quantized, const BlockTask& task);

}  // namespace qat
