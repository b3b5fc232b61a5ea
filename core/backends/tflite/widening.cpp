#include "core/backends/tflite/widening.h"

#include "core/backends/tflite/kernels.h"
#include "core/backends/tflite/translation.h"
#include "core/backends/tie_widenings.h"

namespace qat::tflite {
namespace {

constexpr float kMostStepsForOne = 128;  // Of an output, for one of a sum. XNNPACK takes under 256.
constexpr double kNearTie = 5e-4;        // In steps.

void set_grid(LoweredModel& model, int quantizer, const Grid& grid) {
  for (LoweredOp& op : model.ops) {
    if (op.quantizer == quantizer) op.grid = grid;
  }
}

// The real value of one step of what an operation rounds, or of the largest such step.
float unit_of_sums(const LoweredModel& model, const LoweredOp& op) {
  const float first = unit_of(model.input_grid(op));
  if (op.node.has_weights())
    return first * model.integers.nodes[op.source].weight_scales.max().item<float>();
  if (op.node.is<op::Multiply>()) return first * unit_of(model.input_grid(op, 1));
  float largest = first;
  for (const OpId read : op.node.inputs) largest = std::max(largest, unit_of(model.ops[read].grid));
  return largest;
}

bool has_ties(const LoweredOp& op, const Grid& input) {
  const Activation activation = op.node.activation();
  at::Tensor steps;
  if (is_gelu(activation)) {
    steps = smooth_curve(activation, input, op.grid.value_or(Grid()));
  } else {
    steps = activation == Activation::kTanh
                ? smooth_curve(activation, input, kTanhGrid)
                : smooth_curve(Activation::kSigmoid, input, kSigmoidGrid);
  }
  return !steps.add(kNearTie).round_().equal(steps.sub(kNearTie).round_());
}

}  // namespace

void widen_dead_grids(LoweredModel& model) {
  for (const LoweredOp& op : model.ops) {
    if (!op.grid || !is_on_codes(model, op)) continue;
    Grid grid = *op.grid;
    grid.scale = unit_of_sums(model, op) / kMostStepsForOne;
    if (grid.scale <= op.grid->scale ||
        model.integers.placement.quantizers[op.quantizer].spans_bounds)
      continue;
    // Integer biases count in steps of the old grid.
    for (const LoweredOp& reader : model.ops) {
      if (reader.node.has_weights() && model.ops[reader.node.input()].quantizer == op.quantizer)
        model.integers.nodes[reader.source].biases = real_biases(model, reader);
    }
    set_grid(model, op.quantizer, grid);
  }
}

// From the last on, since one's result may be what a later one reads.
void clear_ties(LoweredModel& model) {
  const std::vector<ActivationQuantizer>& quantizers = model.integers.placement.quantizers;
  std::map<int, std::vector<const LoweredOp*>, std::greater<>> readers;
  for (const LoweredOp& op : model.ops) {
    if (!is_smooth(op.node.activation()) || !is_on_codes(model, op)) continue;
    const int read = model.ops[op.node.input()].quantizer;
    if (read != kNoQuantizer && !quantizers[read].spans_bounds) readers[read].push_back(&op);
  }
  for (const auto& [quantizer, ops] : readers) {
    const Grid first = model.input_grid(*ops.front()).value_or(Grid());
    for (const float widening : kTieWidenings) {
      Grid grid = first;
      grid.scale *= widening;
      if (std::ranges::any_of(ops, [&](const LoweredOp* op) { return has_ties(*op, grid); }))
        continue;
      set_grid(model, quantizer, grid);
      break;
    }
  }
}

}  // namespace qat::tflite
