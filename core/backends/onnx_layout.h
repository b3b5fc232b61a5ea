#pragma once

// The forms in which an exported file holds a graph's nodes.

#include <vector>

#include "core/io/model_card.h"
#include "core/io/onnx_import/map_size.h"

namespace qat {

using onnx_import::MapSize;

// Of each node's output. Throws InputError if the graph does not fit the card's images.
std::vector<MapSize> map_sizes(const ModelCard& card);

// The layers that are written as matrix products: the linear ones that only others like them
// follow. All the rest give maps.
std::vector<bool> find_head(const Graph& graph, const std::vector<MapSize>& sizes,
                            const Numerics& numerics);

struct PoolLayout {
  std::vector<int64_t> margins;  // Of a Pad node before the pool, if it needs one.
  Window window;
};

// The same pool without ceil_mode, on which runtimes disagree: whether a last window may start in
// the padding, and whether the cells that it hangs over count.
PoolLayout lay_out_pool(const Node& pool, MapSize input, MapSize output, bool on_bytes);

}  // namespace qat
