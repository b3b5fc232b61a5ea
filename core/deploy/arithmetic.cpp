#include "core/deploy/arithmetic.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/tensor.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "core/kernels/reference/activation.h"
#include "core/ops/make_operator.h"
#include "core/ops/own_convolution.h"
#include "core/quant/narrowed_grid.h"
#include "core/state/small_parts.h"

namespace qat {
namespace {

using Inputs = std::span<const at::Tensor>;

at::Tensor snap(const at::Tensor& steps, const Grid& grid, Rounding rounding) {
  return reference::round_to_integers(steps, rounding)
      .clamp_(grid.lowest_step(), grid.highest_step());
}

at::Tensor real_values(const at::Tensor& stored, float unit) {
  return unit == 1 ? stored.contiguous() : stored.mul(unit).contiguous();
}

at::Tensor channels_last(const at::Tensor& weights) {
  return weights.dim() == 4 ? weights.contiguous(at::MemoryFormat::ChannelsLast) : weights;
}

// Whether every partial sum, in any order and for any input, is below 2^24.
bool sums_fit_float(const at::Tensor& weights, const Grid& input) {
  const double above = input.highest_step();
  const double below = -input.lowest_step();
  return std::ranges::all_of(in_small_parts(weights), [&](const at::Tensor& part) {
    const at::Tensor rows = part.to(at::kDouble);
    const at::Tensor positive = rows.clamp_min(0).sum(1);
    const at::Tensor negative = rows.clamp_max(0).sum(1).neg();
    const at::Tensor highest = positive.mul(above).add(negative, below);
    const at::Tensor lowest = positive.mul(below).add(negative, above);
    return highest.maximum(lowest).max().item<double>() < 0x1p24;
  });
}

// The training operator.
Routine own_operator(const LoweredOp& op, std::vector<at::Tensor> parameters,
                     const Processor& processor, const ForwardRequest& request = {}) {
  for (at::Tensor& parameter : parameters) parameter = parameter.to(processor.device);
  const std::shared_ptr<Operator> own = make_operator(
      op.node.op, {op.source, std::move(parameters), processor.device, processor.kernels});
  return [own, request](Inputs inputs) {
    std::vector<Operand> operands;
    for (const at::Tensor& input : inputs) operands.push_back({input});
    return own->forward(operands, request).result;
  };
}

class ExactRoutines {
 public:
  ExactRoutines(const LoweredModel& model, const LoweredOp& op, const Processor& processor)
      : model_(model),
        op_(op),
        device_(processor.device),
        kernels_(device_.is_cpu() ? processor.kernels : nullptr),
        rounding_(model.integers.placement.numerics.rounding) {}

  Routine operator()(const op::Input& input) const {
    if (!input.normalizes()) return then_quantized([](Inputs images) { return images[0]; });
    return then_quantized([scales = at::tensor(input.scales).to(device_),
                           shifts = at::tensor(input.shifts).to(device_)](Inputs images) {
      return images[0].mul(scales).add_(shifts);
    });
  }

  Routine operator()(const op::GlobalAveragePool& /*kind*/) const { return mean(); }

  Routine operator()(const op::AveragePool& pool) const {
    if (pool.window.covers(model_.input_shape(op_))) return mean();
    return then_quantized([means = float_routine(model_, op_, {device_}), gain = op_.gain](
                              Inputs inputs) { return real_values(means(inputs), gain); });
  }

  Routine operator()(const op::Pointwise& pointwise) const {
    if (op_.table) {
      return lookup_routine(op_.table->steps, {model_.input_grid(op_).value_or(Grid()).zero_point},
                            device_);
    }
    const float residual_unit = op_.node.residual() != kNoNode ? input_unit(1) : 0;
    const at::Tensor scales = op_.node.rescales()
                                  ? model_.integers.nodes[op_.source].output_scales.to(device_)
                                  : at::Tensor();
    return then_quantized([unit = input_unit(0), residual_unit, pointwise, scales](Inputs inputs) {
      at::Tensor sum = real_values(inputs[0], unit);
      if (inputs.size() > 1) sum = sum.add(real_values(inputs[1], residual_unit));
      sum =
          reference::activate(sum, pointwise.nonlinearity.activation, pointwise.nonlinearity.leak);
      return scales.defined() ? sum.mul_(scales) : sum;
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
    return op_.node.traits().moves_values ? own_operator(op_, {}, {device_, kernels_}) : in_float();
  }

  Routine operator()(const op::Conv& conv) const { return on_own_kernels(conv); }
  Routine operator()(const op::TokenLinear& linear) const {
    return on_own_kernels({linear.weights});
  }

 private:
  // On bytes, the training kernels give product()'s steps in one pass. A float result is rounded
  // before its bias is added, which only logits must not be.
  [[nodiscard]] Routine on_own_kernels(const op::Conv& conv) const {
    const IntegerNode& layer = model_.integers.nodes[op_.source];
    const std::optional<Grid>& input = model_.input_grid(op_);
    if (kernels_ == nullptr || kernels_->dense() == nullptr || !input ||
        input->code_max - input->code_min > kMostSteps || layer.weights.element_size() > 1 ||
        (op_.grid ? layer.biases.is_floating_point() : model_.is_last(op_) || conv.groups != 1)) {
      return product();
    }
    const at::Tensor multipliers = multipliers_of(layer);
    std::function<at::Tensor(const OwnConvolution&)> finish;
    if (op_.grid) {
      finish = [multipliers, biases = layer.biases.to(at::kInt), rounding = rounding_,
                grid = narrowed(*op_.grid, op_.node.activation())](const OwnConvolution& own) {
        const Requantization to = {biases.const_data_ptr<int32_t>(),
                                   multipliers.const_data_ptr<float>(), grid.lowest_step(),
                                   grid.highest_step(), rounding};
        return own.forward({.requantization = &to});
      };
    } else {
      finish = [factors = multipliers.div(kCodeUnit * kCodeUnit), clamp = op_.node.activation(),
                biases = layer.biases.is_floating_point()
                             ? layer.biases
                             : multipliers.mul(layer.biases)](const OwnConvolution& own) {
        return reference::activate(own.forward({}).mul_(factors).add_(biases), clamp, 0);
      };
    }
    return [conv, finish, kernels = kernels_, plain = product(),
            weights = channels_last(layer.weight_steps())](Inputs inputs) {
      const Operand steps = {.stored = inputs[0].contiguous(), .is_on_bytes = true};
      const auto own = OwnConvolution::of(conv, steps, weights, kernels, /*unit=*/1);
      return !own || own->is_dense_in_floats() ? plain(inputs) : finish(*own);
    };
  }

  [[nodiscard]] float input_unit(size_t index) const {
    return unit_of(model_.input_grid(op_, index));
  }

  [[nodiscard]] Routine then_quantized(Routine real) const {
    return [real = std::move(real), grid = op_.grid, rounding = rounding_](Inputs inputs) {
      return quantized(real(inputs), grid, rounding);
    };
  }

  [[nodiscard]] Routine in_float() const {
    return then_quantized(float_routine(model_, op_, {device_}));
  }

  [[nodiscard]] Routine mean() const {
    return [unit = input_unit(0) * op_.gain, grid = op_.grid, rounding = rounding_](Inputs inputs) {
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
    const at::Tensor biases = sums_integers ? layer.biases : layer.biases.div(unit_of(op_.grid));

    // Our float kernels may round where libtorch's do not, which only real values can afford.
    const Processor processor = {device_, input ? nullptr : kernels_};
    return [multiply = own_operator(op_, {channels_last(weights)}, processor),
            type = weights.scalar_type(), biases = biases.to(device_),
            multipliers = multipliers_of(layer).to(device_), clamp = op_.node.activation(),
            grid = op_.grid, rounding = rounding_](Inputs inputs) {
      const at::Tensor operand = inputs[0].to(type).contiguous();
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
  Kernels* kernels_;
  Rounding rounding_;
};

void allow(bool tf32, bool cudnn, bool nnpack) {
  at::globalContext().setAllowTF32CuBLAS(tf32);
  at::globalContext().setUserEnabledCuDNN(cudnn);
  at::globalContext().setUserEnabledNNPACK(nnpack);
}

}  // namespace

ExactSums::ExactSums()
    : tf32_(at::globalContext().allowTF32CuBLAS()),
      cudnn_(at::globalContext().userEnabledCuDNN()),
      nnpack_(at::globalContext().userEnabledNNPACK()) {
  allow(false, false, false);
}

ExactSums::~ExactSums() { allow(tf32_, cudnn_, nnpack_); }

Routine sums_routine(const op::Conv& conv, const at::Tensor& weights, const Grid& input,
                     const Processor& processor) {
  const bool fits = sums_fit_float(weights, input);
  const at::ScalarType type = fits ? at::kFloat : at::kDouble;
  Routine plain = [type, multiply =
                             own_operator({.node = {.op = conv}}, {channels_last(weights.to(type))},
                                          {processor.device})](Inputs inputs) {
    const at::Tensor operand = inputs[0].to(type).contiguous();
    return multiply({&operand, 1});
  };
  Kernels* const kernels = processor.device.is_cpu() ? processor.kernels : nullptr;
  if (kernels == nullptr || kernels->dense() == nullptr || conv.groups != 1 ||
      input.code_max - input.code_min > kMostSteps) {
    return plain;
  }
  // The training kernels sum in integers, and round only the result.
  return [=, weights = channels_last(weights)](Inputs inputs) {
    const Operand steps = {.stored = inputs[0].contiguous(), .is_on_bytes = true};
    const auto own = OwnConvolution::of(conv, steps, weights, kernels, /*unit=*/1);
    if (!own || own->is_dense_in_floats()) return plain(inputs);
    const at::Tensor sums = own->forward({}).div_(kCodeUnit * kCodeUnit);
    return fits || sums.abs().max().item<float>() < 0x1p24F ? sums : plain(inputs);
  };
}

// Division by a number would be multiplication by its reciprocal on a GPU.
at::Tensor in_steps(const at::Tensor& real, const Grid& grid) {
  return real.div(real.new_full({1}, grid.scale));
}

at::Tensor quantized(const at::Tensor& real, const std::optional<Grid>& grid, Rounding rounding) {
  return grid ? snap(in_steps(real, *grid), *grid, rounding) : real;
}

Routine lookup_routine(const at::Tensor& table, std::vector<float> zero_points, at::Device device) {
  constexpr float kEntries = 256;
  const bool has_two = zero_points.size() > 1;
  const float row = has_two ? kEntries : 0;
  const float offset = zero_points.front() * row + zero_points.back();
  return [entries = table.to(device).contiguous(), row, offset](Inputs inputs) {
    at::Tensor places = inputs.back().add(inputs.front(), row).contiguous();
    if (!places.is_cpu()) return entries.take(places.add_(offset).to(at::kLong));
    const auto last = static_cast<float>(entries.numel() - 1);
    at::parallel_for(0, places.numel(), 1 << 15,
                     [=, entry = entries.const_data_ptr<float>(),
                      values = places.data_ptr<float>()](int64_t begin, int64_t end) {
                       for (float& value : std::span(values + begin, values + end)) {
                         value = entry[static_cast<int>(smaller(last, larger(0, value + offset)))];
                       }
                     });
    return places;
  };
}

Routine float_routine(const LoweredModel& model, const LoweredOp& op, const Processor& processor) {
  std::vector<float> units;
  units.reserve(op.node.inputs.size());
  for (const OpId read : op.node.inputs) units.push_back(unit_of(model.ops[read].grid));
  const IntegerNode& layer = model.integers.nodes[op.source];
  ForwardRequest request;
  if (const std::optional<Grid>& grid = layer.inner) {
    request.inner_grid = at::tensor({grid->scale, grid->zero_point, grid->code_min, grid->code_max})
                             .to(processor.device);
  }
  return [units, own = own_operator(op, layer.plain_parameters, {processor.device}, request)](
             Inputs inputs) {
    std::vector<at::Tensor> real(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) real[i] = real_values(inputs[i], units[i]);
    return own(real);
  };
}

Routine exact_routine(const LoweredModel& model, const LoweredOp& op, const Processor& processor) {
  return std::visit(ExactRoutines(model, op, processor), op.node.op);
}

}  // namespace qat
