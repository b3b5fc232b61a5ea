#pragma once

#include <vector>

#include "core/state/model.h"

namespace qat {

// Outputs whose channels can take on a positive factor each only together, such as all of a
// residual stream. The float model stays the same if the readers' weights are divided by it.
struct ChannelGroup {
  std::vector<NodeId> members;  // Those with weights write the channels.
  std::vector<NodeId> readers;
};

// A ReLU6 counts as passing a factor, which it does for a channel that stays under 6.
std::vector<ChannelGroup> find_channel_groups(const Model& model);

// `factors` are floats on the model's device.
void rescale_channels(const Model& model, const ChannelGroup& group, const at::Tensor& factors);

// A view of a layer's weights: groups x their outputs x places in the window x their inputs.
at::Tensor grouped_weights(const Model& model, NodeId id);

}  // namespace qat
