#include "core/backends/onnx_runtime/kernels.h"

#include <ATen/ops/empty.h>

#include <algorithm>
#include <cmath>

#include "core/backends/onnx/layout.h"

namespace qat::onnx_runtime {
namespace {

using Inputs = std::span<const at::Tensor>;

// QLinearMul and QLinearAveragePool add the zero point before they round.
at::Tensor snap_as_codes(const at::Tensor& steps, const Grid& grid) {
  return steps.add(grid.zero_point)
      .round_()
      .clamp_(grid.code_min, grid.code_max)
      .sub_(grid.zero_point);
}

Routine multiply(const Grid& a, const Grid& b, const Grid& product) {
  return [factor = a.scale * b.scale / product.scale, product](Inputs inputs) {
    return snap_as_codes(inputs[0].mul(inputs[1]).mul_(factor), product);
  };
}

// From two codes to that of their sum, before it is clamped.
using Sum = std::function<float(float, float)>;

// With its fused multiply-adds in their order.
Sum x86_sum(const Grid& a, const Grid& b, const Grid& sum) {
  const float ratio_a = a.scale / sum.scale;
  const float ratio_b = b.scale / sum.scale;
  const float offset = sum.zero_point - std::fma(ratio_a, a.zero_point, ratio_b * b.zero_point);
  return [=](float code_a, float code_b) {
    return std::nearbyint(std::fma(code_a, ratio_a, std::fma(code_b, ratio_b, offset)));
  };
}

// In fixed point with ties away from zero, unless the scales are too far apart for that.
Sum arm_sum(const Grid& a, const Grid& b, const Grid& sum) {
  const float ratio_a = a.scale / sum.scale;
  const float ratio_b = b.scale / sum.scale;
  const auto [least, most] = std::minmax(ratio_a, ratio_b);
  if (least < 0x1p-14F || most < 0x1p-10F || most >= 256) {
    return [=](float code_a, float code_b) {
      const float real =
          std::fma(a.scale, code_a - a.zero_point, b.scale * (code_b - b.zero_point));
      return std::nearbyint(real / sum.scale + sum.zero_point);
    };
  }
  const int shift = 21 - std::ilogb(most);
  return
      [=, times_a = std::nearbyint(std::ldexp(double{ratio_a}, shift)),
       times_b = std::nearbyint(std::ldexp(double{ratio_b}, shift))](float code_a, float code_b) {
        const double total = (code_a - a.zero_point) * times_a + (code_b - b.zero_point) * times_b;
        return static_cast<float>(std::round(std::ldexp(total, -shift))) + sum.zero_point;
      };
}

}  // namespace

at::Tensor tabulate_sums(const Grid& a, const Grid& b, const Grid& sum, Family family) {
  const Sum add = family == Family::kArm ? arm_sum(a, b, sum) : x86_sum(a, b, sum);
  at::Tensor table = at::empty({kCodes, kCodes}, at::kFloat);
  auto* entry = table.data_ptr<float>();
  for (int code_a = 0; code_a < kCodes; ++code_a) {
    for (int code_b = 0; code_b < kCodes; ++code_b) {
      const float code = add(static_cast<float>(code_a), static_cast<float>(code_b));
      *entry++ = std::clamp(code, sum.code_min, sum.code_max) - sum.zero_point;
    }
  }
  return table;
}

Routine routine_for(Family family, const LoweredModel& model, const LoweredOp& op,
                    const Processor& processor) {
  const Node& node = op.node;
  const auto is_on_bytes = [&](OpId read) { return are_bytes({model.ops[read].grid}); };
  if (!op.grid || !are_bytes({op.grid}) || !std::ranges::all_of(node.inputs, is_on_bytes)) {
    return exact_routine(model, op, processor);
  }
  const Grid& output = *op.grid;
  const auto input = [&](size_t index) { return model.input_grid(op, index).value_or(Grid()); };
  if (node.residual() != kNoNode) {
    return lookup_routine(
        tabulate_sums(input(0), input(1), narrowed(output, node.activation()), family),
        {input(0).zero_point, input(1).zero_point}, processor.device);
  }
  if (node.is<op::Multiply>()) return multiply(input(0), input(1), output);
  if (const auto* pool = std::get_if<op::AveragePool>(&node.op);
      pool != nullptr && !pool->window.covers(model.input_shape(op))) {
    return [means = float_routine(model, op, processor), output](Inputs inputs) {
      return snap_as_codes(in_steps(means(inputs), output), output);
    };
  }
  return exact_routine(model, op, processor);
}

}  // namespace qat::onnx_runtime
