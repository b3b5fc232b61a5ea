#pragma once

#include <optional>
#include <vector>

#include "core/engine/model.h"
#include "core/quant/grid.h"

namespace qat {

struct IntegerNode {
  // On the CPU, and undefined for a node without weights.
  at::Tensor weights;        // int8, in PyTorch's shape, with batch norm folded in.
  at::Tensor weight_scales;  // One for each output channel.
  at::Tensor biases;         // int32, in steps of input scale * weight scale.

  std::optional<Grid> before_add;
  std::optional<Grid> output;  // None: the output is float.
};

// What is deployed. The simulation and every exporter read this and nothing else.
struct IntegerModel {
  Graph graph;
  std::vector<IntegerNode> nodes;

  // Only the last node may have a float output, so an input always has a grid.
  [[nodiscard]] Grid output_grid(NodeId id) const;
};

// Rounds the weights onto the grids that training stored. Throws RunError if a scale is invalid.
IntegerModel to_integer_model(const Model& model);

}  // namespace qat
