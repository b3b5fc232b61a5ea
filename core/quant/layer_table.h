#pragma once

#include <string>
#include <vector>

#include "core/quant/placement.h"

namespace qat {

// For people: a heading, and a line for each layer with its quantizers.
std::vector<std::string> layer_table(const Graph& graph, const Placement& placement);

}  // namespace qat
