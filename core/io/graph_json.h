#pragma once

#include <nlohmann/json_fwd.hpp>

#include "core/graph/graph.h"

namespace qat {

// A list of all nodes but the input.
nlohmann::json graph_to_json(const Graph& graph);

// Throws if `layers` is no valid graph.
// Adds them to `graph`, which has only its input.
Graph graph_from_json(const nlohmann::json& layers, Graph graph);

}  // namespace qat
