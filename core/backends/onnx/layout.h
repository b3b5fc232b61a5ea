#pragma once

// The forms in which an exported file holds a graph's nodes.

#include <initializer_list>
#include <optional>
#include <vector>

#include "core/deploy/lowered_model.h"
#include "core/quant/narrowed_grid.h"

namespace qat {

// ONNX Runtime has integer kernels only for operators between such grids.
bool are_bytes(std::initializer_list<std::optional<Grid>> grids);

// A hard gate, (x + 3) / 6 within 0..1, is written as an integer sum. The 3 is code 1 of
// kThreeGrid, and the sum lands on a grid whose codes are then read as those of `gate`.
inline constexpr Grid kThreeGrid = {3, 0, 0, 255};
Grid hard_gate_sum(Grid gate);

// The nodes that are written as matrix products: the linear ones that only others like them follow.
// All the rest give maps. In a `fusable` file a last convolution over a whole map is one too, since
// only Gemm has an integer kernel with float results.
std::vector<bool> find_head(const Graph& graph, bool fusable);

// For each operation, whether it is written for images x tokens x channels, and not for NCHW. So is
// a 1x1 convolution of such a tensor with a float result, for which only MatMul has integer
// kernels.
std::vector<bool> find_token_operations(const LoweredModel& model);

struct PoolLayout {
  std::vector<int64_t> margins;  // Of a Pad node before the pool, if it needs one.
  Window window;
};

// The same pool without ceil_mode, on which runtimes disagree: whether a last window may start in
// the padding, and whether the cells that it hangs over count.
PoolLayout lay_out_pool(const Window& window, const TensorShape& input, bool on_bytes);

}  // namespace qat
