#pragma once

#include <optional>
#include <vector>

#include "core/state/model.h"
#include "core/quant/grid.h"

namespace qat {

// A layer computes gains * convolution + biases. Its tensors are on the CPU, and all but the
// weights have one value for each output channel.
struct IntegerNode {
  at::Tensor weights;             // In PyTorch's shape: codes, or floats if they stay so.
  at::Tensor weight_scales;       // Undefined for float weights.
  at::Tensor weight_zero_points;  // int32. Undefined where the scheme makes them 0.
  at::Tensor gains;               // Undefined unless batch norm is not folded in.
  at::Tensor biases;              // int32, in steps of input scale * weight scale, or float.

  std::optional<Grid> inner;
  std::optional<Grid> output;  // None: the output is float.

  // Codes less their zero point, or the float weights.
  [[nodiscard]] at::Tensor weight_steps() const;
};

// What is deployed. The simulation and every exporter read this and nothing else.
struct IntegerModel {
  Graph graph;
  std::vector<IntegerNode> nodes;
  Placement placement;

  // Of what a node's activation or addition reads first.
  [[nodiscard]] const std::optional<Grid>& operand_grid(NodeId id) const;
  // Whether ONNX Runtime has an integer kernel for an operator between these.
  [[nodiscard]] bool runs_on_bytes(std::initializer_list<std::optional<Grid>> grids) const;
  // ONNX Runtime has no integer hardswish, hardsigmoid or SiLU. So their gates are computed on a
  // grid of their own, by operators that it does have.
  [[nodiscard]] bool has_byte_gate(NodeId id) const;
};

inline constexpr Grid kGateGrid = {1.0F / 255, 0, 0, 255};

// A hard gate is (x + 3) / 6. The 3 is this grid's code 1, and the division is in the scale.
inline constexpr Grid kThreeGrid = {3, 0, 0, 255};
inline Grid before_division_by_six(Grid gate) {
  gate.scale *= 6;
  return gate;
}

// `grid` without the codes that a ReLU or ReLU6 before it rules out.
Grid narrowed(Grid grid, Activation activation);

// int8, uint8, or int32 for more than 8 bits.
at::ScalarType code_type(const Scheme& scheme);

// Rounds the weights onto the grids that training stored. Throws RunError if a scale is invalid.
IntegerModel to_integer_model(const Model& model);

}  // namespace qat
