#pragma once

#include "core/graph/graph.h"

namespace qat {

// A transformer attends, or has a LayerNorm of a map within a residual block, as ConvNeXt does too.
// Nothing normalizes the sum of such blocks, and a few of its channels grow to a hundred times the
// others. This gives the layer that feeds the first of them; or 0, if that layer reads the images;
// or kNoNode, if there are none. What comes before it is a CNN.
NodeId start_of_transformer(const Graph& graph);

inline bool is_like_transformer(const Graph& graph) {
  return start_of_transformer(graph) != kNoNode;
}

// If it is such a graph, with each GELU after weights made to rescale. It computes the same.
Graph with_output_scales(Graph graph);

}  // namespace qat
