#include "core/deploy/curve_table.h"

#include <ATen/ops/arange.h>

#include "core/kernels/reference/activation.h"

namespace qat {
namespace {

// Twice the largest error of ONNX Runtime's functions, as a share of a value's size or of 1.
constexpr double kSigmoidError = 4e-7;
constexpr double kCurveError = 1.4e-6;

// Try n widens the scale by n * n times this. Nine tables in ten need no widening.
constexpr float kLeastWidening = 0x1p-18F;
constexpr int kTries = 24;

}  // namespace

std::optional<CurveTable> curve_table(const IntegerModel& model, NodeId id) {
  const Node& node = model.graph[id];
  if (node.activation <= Activation::kLeakyRelu) return std::nullopt;
  const std::optional<Grid>& operand = model.operand_grid(id);
  const std::optional<Grid>& output = model.nodes[id].output;
  if (!operand || !output || !model.runs_on_bytes({operand, output})) return std::nullopt;

  const bool is_gate = node.activation == Activation::kSilu;
  const Activation activation = is_gate ? Activation::kSigmoid : node.activation;
  const Grid grid = is_gate ? kGateGrid : *output;
  const at::Tensor inputs =
      at::arange(256, at::kFloat).sub(operand->zero_point).mul(operand->scale).to(at::kDouble);
  const at::Tensor values = reference::activate(inputs, activation, 0);
  // At 0 every library is exact.
  const at::Tensor errors =
      values.abs()
          .clamp_min(1)
          .mul(inputs.ne(0))
          .mul(activation == Activation::kSigmoid ? kSigmoidError : kCurveError);
  const auto rounded_at = [&](float scale) {
    const auto steps_of = [&](const at::Tensor& real) {
      return real.to(at::kFloat).div(scale).round().clamp(grid.lowest_step(), grid.highest_step());
    };
    return CurveTable{steps_of(values), scale,
                      steps_of(values.sub(errors)).equal(steps_of(values.add(errors)))};
  };
  for (int n = 0; n < kTries; ++n) {
    CurveTable table = rounded_at(grid.scale * (1 + static_cast<float>(n * n) * kLeastWidening));
    if (table.is_clear_of_ties) return table;
  }
  return rounded_at(grid.scale);
}

}  // namespace qat
