#pragma once

#include <optional>
#include <vector>

#include "core/quant/grid.h"
#include "core/state/model.h"

namespace qat {

// A node's tensors, on the CPU. A layer with weights computes gains * convolution + biases, and
// has a scale, a zero point, a gain and a bias for each output channel.
struct IntegerNode {
  at::Tensor weights;             // In PyTorch's shape: codes, or floats if they stay so.
  at::Tensor weight_scales;       // Undefined for float weights.
  at::Tensor weight_zero_points;  // int32. Undefined where the scheme makes them 0.
  at::Tensor gains;               // Undefined unless batch norm is not folded in.
  at::Tensor biases;              // int32, in steps of input scale * weight scale, or float.
  at::Tensor output_scales;       // Undefined unless its activation rescales.
  std::vector<at::Tensor> plain_parameters;

  std::optional<Grid> inner;
  std::optional<Grid> output;  // None: the output is float.

  // Codes less their zero point, or the float weights.
  [[nodiscard]] at::Tensor weight_steps() const;
};

// A trained model with its weights rounded: what int8.safetensors holds, and backends lower.
struct IntegerModel {
  Graph graph;
  std::vector<IntegerNode> nodes;
  Placement placement;
};

// int8, uint8, or int32 for more than 8 bits.
at::ScalarType code_type(const Scheme& scheme);

// Rounds the weights onto the grids that training stored. Throws RunError if a scale is invalid.
IntegerModel to_integer_model(const Model& model);

}  // namespace qat
