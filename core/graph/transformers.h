#pragma once

#include "core/graph/graph.h"

namespace qat {

// Whether it attends, or has a LayerNorm within a residual block, as ConvNeXt does too. Nothing
// normalizes the sum of such blocks, and a few of its channels grow to a hundred times the others.
bool is_like_transformer(const Graph& graph);

// If it is such a graph, with each GELU after weights made to rescale. It computes the same.
Graph with_output_scales(Graph graph);

}  // namespace qat
