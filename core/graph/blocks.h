#pragma once

#include <vector>

#include "core/graph/graph.h"

namespace qat {

// Cuts a graph where only one tensor crosses, into blocks of a few layers: a residual block, half
// of a transformer's, an inverted bottleneck, or a short chain. They cover it, in order.
std::vector<NodeRange> find_blocks(const Graph& graph);

}  // namespace qat
