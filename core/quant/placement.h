#pragma once

#include <string>
#include <vector>

#include "core/graph/graph.h"
#include "core/quant/target.h"

namespace qat {

inline constexpr int kNoQuantizer = -1;

struct ActivationQuantizer {
  std::string name;
  int code_min = 0;
  int code_max = 0;
};

// Quantizers are positions in Placement::quantizers.
struct NodePlacement {
  int output = kNoQuantizer;  // Max pooling shares its input's.
  int before_add = kNoQuantizer;
  int weight_limit = 0;
};

// A target applied to a graph.
struct Placement {
  std::vector<ActivationQuantizer> quantizers;
  std::vector<NodePlacement> nodes;

  [[nodiscard]] const NodePlacement& operator[](NodeId id) const {
    return nodes[static_cast<size_t>(id)];
  }
};

// `full_range_weights` gives up safety on CPUs whose 8-bit multiply saturates, for one more bit.
Placement place_quantizers(const Graph& graph, const Target& target, bool full_range_weights);

}  // namespace qat
