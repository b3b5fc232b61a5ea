#include "core/quant/placement.h"

#include <utility>

namespace qat {

Placement place_quantizers(const Graph& graph, const Target& target, bool full_range_weights) {
  Placement placement;
  const auto add_quantizer = [&](std::string name) {
    placement.quantizers.push_back({std::move(name), target.activation_min, target.activation_max});
    return static_cast<int>(placement.quantizers.size()) - 1;
  };
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    NodePlacement placed;
    if (node.has_weights()) {
      // Depthwise kernels widen to 16 bits before they multiply, so they never saturate.
      placed.weight_limit = full_range_weights || graph.is_depthwise(id)
                                ? target.weight_limit
                                : target.saturation_safe_weight_limit;
    }
    if (node.residual != kNoNode && target.quantizes_before_add) {
      placed.before_add = add_quantizer(node.name + ".before_add");
    }
    if (node.op == Op::kMaxPool) {
      placed.output = placement[node.input].output;
    } else if (id != graph.output() || target.quantizes_logits) {
      placed.output = add_quantizer(node.name + ".output");
    }
    placement.nodes.push_back(placed);
  }
  return placement;
}

}  // namespace qat
