#pragma once

#include <string>
#include <vector>

#include "core/quant/placement.h"

namespace qat {

// For people: a heading, and a line for each layer with its quantizers.
std::vector<std::string> layer_table(const Graph& graph, const Placement& placement);

// One sentence: the widths of the weights and of what they multiply, and the bit operations, which
// are the products of those two over all multiplications for an image. A float counts as 32.
std::string describe_widths(const Graph& graph, const Placement& placement);

}  // namespace qat
