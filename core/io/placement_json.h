#pragma once

#include <nlohmann/json_fwd.hpp>

#include "core/quant/placement.h"

namespace qat {

// Files hold the placement itself, so they stay right when a target's defaults change.
nlohmann::json placement_to_json(const Placement& placement);

// Throws if `json` is no valid placement for `graph`.
Placement placement_from_json(const nlohmann::json& json, const Graph& graph);

}  // namespace qat
