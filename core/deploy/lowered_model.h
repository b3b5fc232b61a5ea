#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/deploy/integer_model.h"

namespace qat {

// An operation's position in its lowered model.
using OpId = int;

// An activation from bytes to bytes.
struct Table {
  at::Tensor steps;  // The result for each of the 256 codes, less its zero point.
  // A runtime that fills the table itself must round at this scale to get the same results, and is
  // sure to only if the table is clear of ties.
  float write_scale = 0;
  bool is_clear_of_ties = true;
};

// One operation of a runtime. It rounds once, onto its grid. So only a Pointwise has a residual
// here, or an activation that is more than a clamp.
struct LoweredOp {
  Node node;      // Its inputs are OpIds.
  NodeId source;  // In the trained graph, which has its shape and its weights.
  std::string output_name;
  std::optional<Grid> grid;      // None: its output is float.
  int quantizer = kNoQuantizer;  // That of the grid, unless the backend brought its own.
  std::optional<Table> table;    // For a Pointwise with one input.
  float gain = 1;                // On an average, whose divisor the runtime only comes near to.
};

// What a runtime computes. The simulation, the report's probes and the writers all read this, so
// they cannot drift apart.
struct LoweredModel {
  IntegerModel integers;
  std::vector<LoweredOp> ops;
  std::vector<OpId> outputs;  // For each node of the trained graph, the last of its operations.

  OpId add(LoweredOp op);
  [[nodiscard]] const std::optional<Grid>& input_grid(const LoweredOp& op, size_t index = 0) const {
    return ops[op.node.inputs[index]].grid;
  }
  [[nodiscard]] const TensorShape& input_shape(const LoweredOp& op) const {
    return integers.graph.shape(ops[op.node.input()].source);
  }
  [[nodiscard]] bool is_last(const LoweredOp& op) const { return &op == &ops.back(); }
};

// Of an operation with weights.
at::Tensor real_biases(const LoweredModel& model, const LoweredOp& op);

// Adds `op` to the model, or others in its place, of which the last gives its output.
using Rewrite = std::function<void(LoweredModel& model, LoweredOp op)>;

// Splits each layer at its inner site. Every operation passes through `rewrite`, if there is one.
LoweredModel lower(IntegerModel integers, const Rewrite& rewrite = {});

}  // namespace qat
