#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/graph/graph.h"

namespace qat::onnx_import {

struct MapSize {
  int64_t height = 1;
  int64_t width = 1;

  bool operator==(const MapSize&) const = default;
};

// Of `node`'s output. Nothing, if its window does not fit `input`.
std::optional<MapSize> output_size(const Node& node, MapSize input);

// Of each node's output, up to the first node whose inputs have the wrong size for such images.
std::vector<MapSize> map_sizes(const Graph& graph, MapSize image);

// The first node whose inputs have the wrong size for such images, or kNoNode.
NodeId first_misfit(const Graph& graph, MapSize image);

}  // namespace qat::onnx_import
