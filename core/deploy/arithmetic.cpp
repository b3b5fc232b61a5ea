#include "core/deploy/arithmetic.h"

#include <ATen/ops/empty.h>

#include <memory>
#include <utility>

#include "core/kernels/reference/activation.h"
#include "core/ops/make_operator.h"
#include "core/quant/narrowed_grid.h"

namespace qat {
namespace {

using Inputs = std::span<const at::Tensor>;

at::Tensor snap(const at::Tensor& steps, const Grid& grid, Rounding rounding) {
  return reference::round_to_integers(steps, rounding)
      .clamp_(grid.lowest_step(), grid.highest_step());
}

// Whether every partial sum, in any order and for any input, is below 2^24.
bool sums_fit_float(const at::Tensor& weights, const Grid& input) {
  const at::Tensor rows = weights.flatten(1).to(at::kDouble);
  const at::Tensor positive = rows.clamp_min(0).sum(1);
  const at::Tensor negative = rows.clamp_max(0).sum(1).neg();
  const double above = input.highest_step();
  const double below = -input.lowest_step();
  const at::Tensor highest = positive.mul(above).add(negative, below);
  const at::Tensor lowest = positive.mul(below).add(negative, above);
  return highest.maximum(lowest).max().item<double>() < 0x1p24;
}

// The training operator, on libtorch's kernels alone.
Routine own_operator(const LoweredOp& op, std::vector<at::Tensor> parameters, at::Device device) {
  for (at::Tensor& parameter : parameters) parameter = parameter.to(device);
  const std::shared_ptr<Operator> own =
      make_operator(op.node.op, {op.source, std::move(parameters), device});
  return [own](Inputs inputs) {
    std::vector<Operand> operands;
    for (const at::Tensor& input : inputs) operands.push_back({input});
    return own->forward(operands, {}).result;
  };
}

class ExactRoutines {
 public:
  ExactRoutines(const LoweredModel& model, const LoweredOp& op, at::Device device)
      : model_(model),
        op_(op),
        device_(device),
        rounding_(model.integers.placement.numerics.rounding) {}

  Routine operator()(const op::Input& /*kind*/) const {
    return then_quantized([](Inputs images) { return images[0]; });
  }

  Routine operator()(const op::GlobalAveragePool& /*kind*/) const { return mean(); }

  Routine operator()(const op::AveragePool& pool) const {
    return pool.window.covers(model_.input_shape(op_)) ? mean() : in_float();
  }

  Routine operator()(const op::Pointwise& pointwise) const {
    if (op_.table) {
      const float zero_point = model_.input_grid(op_).value_or(Grid()).zero_point;
      return [zero_point, steps = op_.table->steps.to(device_)](Inputs inputs) {
        return steps.take(inputs[0].add(zero_point).to(at::kLong));
      };
    }
    const float residual_unit = op_.node.residual() != kNoNode ? input_unit(1) : 0;
    return then_quantized([unit = input_unit(0), residual_unit, pointwise](Inputs inputs) {
      const at::Tensor sum = inputs[0].mul(unit);
      if (inputs.size() > 1) sum.add_(inputs[1].mul(residual_unit));
      return reference::activate(sum, pointwise.nonlinearity.activation,
                                 pointwise.nonlinearity.leak);
    });
  }

  Routine operator()(const op::Multiply& /*kind*/) const {
    if (!op_.grid) return in_float();
    return [factor = input_unit(0) * input_unit(1) / op_.grid->scale, grid = *op_.grid,
            rounding = rounding_](Inputs inputs) {
      return snap(inputs[0].mul(inputs[1]).mul_(factor), grid, rounding);
    };
  }

  Routine operator()(const auto& /*kind*/) const {
    if (op_.node.has_weights()) return product();
    return op_.node.traits().moves_values ? own_operator(op_, {}, device_) : in_float();
  }

 private:
  [[nodiscard]] float input_unit(size_t index) const {
    return unit_of(model_.input_grid(op_, index));
  }

  [[nodiscard]] Routine then_quantized(Routine real) const {
    return [real = std::move(real), grid = op_.grid, rounding = rounding_](Inputs inputs) {
      return quantized(real(inputs), grid, rounding);
    };
  }

  [[nodiscard]] Routine in_float() const {
    return then_quantized(float_routine(model_, op_, device_));
  }

  [[nodiscard]] Routine mean() const {
    return [unit = input_unit(0), grid = op_.grid, rounding = rounding_](Inputs inputs) {
      const at::Tensor& map = inputs[0];
      const auto area = static_cast<float>(map.size(1) * map.size(2));
      const at::Tensor steps =
          map.sum({1, 2}, true, at::kDouble).to(at::kFloat).mul_(unit / (unit_of(grid) * area));
      return grid ? snap(steps, *grid, rounding) : steps;
    };
  }

  // What takes each channel's sum to the steps of the output.
  [[nodiscard]] at::Tensor multipliers_of(const IntegerNode& layer) const {
    at::Tensor multipliers = at::empty(layer.biases.sizes(), at::kFloat).fill_(1);
    if (layer.weight_scales.defined()) multipliers.copy_(layer.weight_scales);
    if (layer.gains.defined()) multipliers.mul_(layer.gains);
    for (float& multiplier : std::span(multipliers.data_ptr<float>(), multipliers.numel())) {
      multiplier = input_unit(0) * multiplier / unit_of(op_.grid);
    }
    return multipliers;
  }

  [[nodiscard]] Routine product() const {
    const IntegerNode& layer = model_.integers.nodes[op_.source];
    const std::optional<Grid>& input = model_.input_grid(op_);
    const bool sums_integers = input && !layer.biases.is_floating_point();
    at::Tensor weights = layer.weight_steps();
    if (sums_integers && !sums_fit_float(weights, *input)) weights = weights.to(at::kDouble);
    if (weights.dim() == 4) weights = weights.contiguous(at::MemoryFormat::ChannelsLast);
    const at::Tensor biases = sums_integers ? layer.biases : layer.biases.div(unit_of(op_.grid));

    return [multiply = own_operator(op_, {weights}, device_), type = weights.scalar_type(),
            biases = biases.to(device_), multipliers = multipliers_of(layer).to(device_),
            clamp = op_.node.activation(), grid = op_.grid, rounding = rounding_](Inputs inputs) {
      const at::Tensor operand = inputs[0].to(type);
      const at::Tensor sums = multiply({&operand, 1});
      const at::Tensor result =
          biases.is_floating_point()
              ? sums.mul_(multipliers).add_(biases)
              : sums.to(at::kInt).add_(biases).to(at::kFloat).mul_(multipliers);
      return grid ? snap(result, narrowed(*grid, clamp), rounding)
                  : reference::activate(result, clamp, 0);
    };
  }

  const LoweredModel& model_;
  const LoweredOp& op_;
  at::Device device_;
  Rounding rounding_;
};

}  // namespace

// Division by a number would be multiplication by its reciprocal on a GPU.
at::Tensor in_steps(const at::Tensor& real, const Grid& grid) {
  return real.div(real.new_full({1}, grid.scale));
}

at::Tensor quantized(const at::Tensor& real, const std::optional<Grid>& grid, Rounding rounding) {
  return grid ? snap(in_steps(real, *grid), *grid, rounding) : real;
}

Routine float_routine(const LoweredModel& model, const LoweredOp& op, at::Device device) {
  std::vector<float> units;
  units.reserve(op.node.inputs.size());
  for (const OpId read : op.node.inputs) units.push_back(unit_of(model.ops[read].grid));
  return [units, own = own_operator(op, model.integers.nodes[op.source].plain_parameters, device)](
             Inputs inputs) {
    std::vector<at::Tensor> real(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) real[i] = inputs[i].mul(units[i]);
    return own(real);
  };
}

Routine exact_routine(const LoweredModel& model, const LoweredOp& op, at::Device device) {
  return std::visit(ExactRoutines(model, op, device), op.node.op);
}

}  // namespace qat
