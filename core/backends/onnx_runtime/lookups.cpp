#include "core/backends/onnx_runtime/lookups.h"

#include <ATen/ops/arange.h>

#include <utility>

#include "core/backends/onnx/layout.h"
#include "core/backends/tie_widenings.h"
#include "core/kernels/reference/activation.h"

namespace qat::onnx_runtime {
namespace {

constexpr Grid kGateGrid = {1.0F / 255, 0, 0, 255};

// Twice the largest error of ONNX Runtime's functions, as a share of a value's size or of 1.
constexpr double kSigmoidError = 4e-7;
constexpr double kCurveError = 1.4e-6;

// Math libraries differ in their last bits, so a value near a tie could get either of two codes.
// The scale that values are rounded at is therefore widened, by the little that clears all ties.
Table smooth_table(Activation activation, const Grid& input, const Grid& output) {
  const at::Tensor inputs =
      at::arange(kCodes, at::kFloat).sub(input.zero_point).mul(input.scale).to(at::kDouble);
  const at::Tensor values = reference::activate(inputs, activation, 0);
  // At 0 every library is exact.
  const at::Tensor errors =
      values.abs()
          .clamp_min(1)
          .mul(inputs.ne(0))
          .mul(activation == Activation::kSigmoid ? kSigmoidError : kCurveError);
  const auto rounded_at = [&](float scale) {
    const auto steps_of = [&](const at::Tensor& real) {
      return real.to(at::kFloat)
          .div(scale)
          .round()
          .clamp(output.lowest_step(), output.highest_step());
    };
    return Table{steps_of(values), scale,
                 steps_of(values.sub(errors)).equal(steps_of(values.add(errors)))};
  };
  for (const float widening : kTieWidenings) {
    Table table = rounded_at(output.scale * widening);
    if (table.is_clear_of_ties) return table;
  }
  return rounded_at(output.scale);
}

Table table_of(Activation activation, const Grid& input, const Grid& output, Family family) {
  if (activation != Activation::kHardSigmoid) return smooth_table(activation, input, output);
  return {
      tabulate_sums(input, kThreeGrid, hard_gate_sum(output), family).select(1, 1).contiguous()};
}

// x * gate(x), or kNone for any other activation.
Activation gate_of(Activation activation) {
  if (activation == Activation::kHardSwish) return Activation::kHardSigmoid;
  return activation == Activation::kSilu ? Activation::kSigmoid : Activation::kNone;
}

}  // namespace

void add_with_lookups(Family family, LoweredModel& model, LoweredOp op) {
  const Activation activation = op.node.activation();
  const bool can_look_up =
      is_curved(activation) && activation != Activation::kLeakyRelu && !op.node.rescales();
  const std::optional<Grid> input = can_look_up ? model.input_grid(op) : std::nullopt;
  if (input && op.grid && are_bytes({input, op.grid})) {
    if (const Activation gate = gate_of(activation); gate != Activation::kNone) {
      const std::string name = op.node.name;
      const OpId looked_up = model.add({.node = {name, op.node.inputs, op::Pointwise{{gate}}},
                                        .source = op.source,
                                        .output_name = name + ".gate",
                                        .grid = kGateGrid,
                                        .table = table_of(gate, *input, kGateGrid, family)});
      op.node = {name + ".gated", {op.node.input(), looked_up}, op::Multiply()};
    } else {
      op.table = table_of(activation, *input, *op.grid, family);
    }
  }
  model.add(std::move(op));
}

}  // namespace qat::onnx_runtime
