#include "core/ptq/channel_groups.h"

#include <map>
#include <numeric>

#include "core/ptq/layer_state.h"

namespace qat {
namespace {

bool has_linear_weights(const Model& model, NodeId id) {
  return model.graph()[id].has_weights() &&
         (!model.placement()[id].weights || has_plain_codes(model, id));
}

bool can_take_factors(const Model& model, NodeId id) {
  const Node& node = model.graph()[id];
  const Placement& placement = model.placement();
  const int quantizer = placement[id].output;
  return id != model.graph().output() &&
         (has_linear_weights(model, id) || node.traits().passes_factors) &&
         (!is_curved(node.activation()) || node.activation() == Activation::kLeakyRelu) &&
         (quantizer == kNoQuantizer || !placement.quantizers[quantizer].spans_bounds);
}

}  // namespace

std::vector<ChannelGroup> find_channel_groups(const Model& model) {
  const Graph& graph = model.graph();
  std::vector<NodeId> parents(graph.size());
  std::iota(parents.begin(), parents.end(), 0);
  const auto root_of = [&](NodeId id) {
    while (parents[id] != id) id = parents[id] = parents[parents[id]];
    return id;
  };
  std::vector<bool> is_fixed(graph.size());
  for (const NodeId id : graph.all().ids()) {
    const Node& node = graph[id];
    is_fixed[id] = !can_take_factors(model, id);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.traits().passes_factors || (node.has_weights() && i > 0)) {
        parents[root_of(node.inputs[i])] = root_of(id);
      } else if (!has_linear_weights(model, id)) {
        is_fixed[node.inputs[i]] = true;
      }
    }
  }
  std::map<NodeId, ChannelGroup> groups;
  for (const NodeId id : graph.all().ids()) {
    groups[root_of(id)].members.push_back(id);
    if (graph[id].has_weights()) groups[root_of(graph[id].input())].readers.push_back(id);
  }
  for (const NodeId id : graph.all().ids()) {
    if (is_fixed[id]) groups.erase(root_of(id));
  }
  std::vector<ChannelGroup> found;
  found.reserve(groups.size());
  for (auto& [root, group] : groups) found.push_back(std::move(group));
  return found;
}

at::Tensor grouped_weights(const Model& model, NodeId id) {
  const Graph& graph = model.graph();
  const int64_t inputs = graph.weight_shape(id)[1];
  const int64_t groups = graph.channels(graph[id].input()) / inputs;
  return LayerState(model, id).weights().view({groups, graph.channels(id) / groups, -1, inputs});
}

void rescale_channels(const Model& model, const ChannelGroup& group, const at::Tensor& factors) {
  for (const NodeId id : group.members) {
    if (!model.graph()[id].has_weights()) continue;
    model.biases_of(id).mul_(factors);
    if (model.graph()[id].norm() != nullptr) {
      model.channels_of(model.parameters(), id).mul_(factors);
    } else {
      LayerState(model, id).weights().mul_(factors.unsqueeze(1));
    }
  }
  for (const NodeId id : group.readers) {
    const at::Tensor weights = grouped_weights(model, id);
    weights.div_(factors.view({weights.size(0), 1, 1, -1}));
  }
}

}  // namespace qat
