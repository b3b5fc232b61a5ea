#pragma once

#include <span>
#include <vector>

#include "core/graph/graph.h"
#include "core/quant/options.h"

namespace qat {

struct CostlyLayer {
  NodeId id = 0;
  double weight_share = 0;  // Of its cost. The rest is its activations'.
};

// Rules to put after those of `options`. They give the costly parts of each layer the next of 8
// bits, 16 bits and float that the target takes, and keep what else the layer's rule said.
std::vector<Rule> rules_for_more_bits(const Graph& graph, const QuantizationOptions& options,
                                      std::span<const CostlyLayer> layers);

}  // namespace qat
