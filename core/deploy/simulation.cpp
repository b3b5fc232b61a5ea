#include "core/deploy/simulation.h"

#include <ATen/Context.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/tensor.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "core/ops/windows.h"
#include "core/deploy/curve_table.h"
#include "core/graph/windows.h"
#include "core/kernels/reference/activation.h"

namespace qat {
namespace {

constexpr int64_t kCodes = 256;

// Turns off what may not give exact sums: TF32, and the Winograd and FFT convolutions that cuDNN
// and NNPACK can choose.
class ExactArithmetic {
 public:
  ExactArithmetic() { allow(false, false, false); }
  ExactArithmetic(const ExactArithmetic&) = delete;
  ExactArithmetic& operator=(const ExactArithmetic&) = delete;
  ~ExactArithmetic() { allow(tf32_, cudnn_, nnpack_); }

 private:
  static void allow(bool tf32, bool cudnn, bool nnpack) {
    at::globalContext().setAllowTF32CuBLAS(tf32);
    at::globalContext().setUserEnabledCuDNN(cudnn);
    at::globalContext().setUserEnabledNNPACK(nnpack);
  }

  bool tf32_ = at::globalContext().allowTF32CuBLAS();
  bool cudnn_ = at::globalContext().userEnabledCuDNN();
  bool nnpack_ = at::globalContext().userEnabledNNPACK();
};

float unit_of(const std::optional<Grid>& grid) { return grid ? grid->scale : 1.0F; }

// Division by a number would be multiplication by its reciprocal on a GPU.
at::Tensor in_steps(const at::Tensor& real, const Grid& grid) {
  return real.div(real.new_full({1}, grid.scale));
}

// QLinearMul and QLinearAveragePool add the zero point before they round.
at::Tensor snap_as_codes(const at::Tensor& steps, const Grid& grid) {
  return steps.add(grid.zero_point)
      .round_()
      .clamp_(grid.code_min, grid.code_max)
      .sub_(grid.zero_point);
}

// Whether a layer's product goes straight to its output grid, with no more than a clamp.
bool ends_at_product(const Node& node) {
  return node.residual == kNoNode && !is_curved(node.activation);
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

// QLinearAdd, with its fused multiply-adds in their order.
at::Tensor tabulate_sums(const Grid& a, const Grid& b, const Grid& sum) {
  const float ratio_a = a.scale / sum.scale;
  const float ratio_b = b.scale / sum.scale;
  const float offset = sum.zero_point - std::fma(ratio_a, a.zero_point, ratio_b * b.zero_point);
  at::Tensor table = at::empty({kCodes * kCodes}, at::kFloat);
  auto* entry = table.data_ptr<float>();
  for (int code_a = 0; code_a < kCodes; ++code_a) {
    for (int code_b = 0; code_b < kCodes; ++code_b) {
      const float value = std::fma(static_cast<float>(code_a), ratio_a,
                                   std::fma(static_cast<float>(code_b), ratio_b, offset));
      *entry++ = std::clamp(std::nearbyint(value), sum.code_min, sum.code_max) - sum.zero_point;
    }
  }
  return table;
}

}  // namespace

Simulation::Simulation(IntegerModel model, at::Device device) : model_(std::move(model)) {
  for (NodeId id = 0; id < model_.graph.size(); ++id) {
    Layer layer = model_.graph[id].has_weights() ? prepare_weights(id, device) : Layer();
    if (const at::Tensor table = make_table(id); table.defined()) layer.table = table.to(device);
    layers_.push_back(std::move(layer));
  }
}

Simulation::Layer Simulation::prepare_weights(NodeId id, at::Device device) const {
  const Node& node = model_.graph[id];
  const IntegerNode& integers = model_.nodes[id];
  const std::optional<Grid>& input = model_.nodes[node.input].output;
  const float product_unit = unit_of(ends_at_product(node) ? integers.output : integers.inner);

  const at::Tensor multipliers = at::empty({node.channels}, at::kFloat).fill_(1);
  if (integers.weight_scales.defined()) multipliers.copy_(integers.weight_scales);
  if (integers.gains.defined()) multipliers.mul_(integers.gains);
  for (float& multiplier : std::span(multipliers.data_ptr<float>(), node.channels)) {
    multiplier = unit_of(input) * multiplier / product_unit;
  }
  const bool sums_integers = input && !integers.biases.is_floating_point();
  at::Tensor weights = integers.weight_steps();
  if (sums_integers && !sums_fit_float(weights, *input)) weights = weights.to(at::kDouble);
  if (node.op == Op::kConv) weights = weights.contiguous(at::MemoryFormat::ChannelsLast);
  return {
      .weights = weights.to(device),
      .biases = (sums_integers ? integers.biases : integers.biases.div(product_unit)).to(device),
      .multipliers = multipliers.to(device)};
}

at::Tensor Simulation::make_table(NodeId id) const {
  const Node& node = model_.graph[id];
  if (node.op == Op::kChannelSelect) return at::tensor(node.selection, at::kLong);
  if (ends_at_product(node)) return {};
  if (const auto curve = curve_table(model_, id)) return curve->steps;
  const std::optional<Grid>& operand = model_.operand_grid(id);
  const std::optional<Grid>& output = model_.nodes[id].output;
  if (!operand || !output) return {};
  if (node.residual != kNoNode) {
    const std::optional<Grid>& residual = model_.nodes[node.residual].output;
    if (!residual || !model_.runs_on_bytes({operand, residual, output})) return {};
    return tabulate_sums(*operand, *residual, narrowed(*output, node.activation));
  }
  if (!model_.has_byte_gate(id)) return {};
  const Grid gate = node.activation == Activation::kHardSigmoid ? *output : kGateGrid;
  const Grid sum = narrowed(before_division_by_six(gate), Activation::kRelu6);
  return tabulate_sums(*operand, kThreeGrid, sum).view({kCodes, kCodes}).select(1, 1).contiguous();
}

at::Tensor Simulation::snap(const at::Tensor& steps, const Grid& grid) const {
  return reference::round_to_integers(steps, model_.placement.numerics.rounding)
      .clamp_(grid.lowest_step(), grid.highest_step());
}

at::Tensor Simulation::quantize(const at::Tensor& real, const std::optional<Grid>& grid) const {
  return grid ? snap(in_steps(real, *grid), *grid) : real;
}

at::Tensor Simulation::multiply(NodeId id, const at::Tensor& a, const std::optional<Grid>& a_grid,
                                const at::Tensor& b, const std::optional<Grid>& b_grid) const {
  const std::optional<Grid>& output = model_.nodes[id].output;
  if (!output) return a.mul(unit_of(a_grid)).mul(b.mul(unit_of(b_grid)));
  const at::Tensor steps = a.mul(b).mul_(unit_of(a_grid) * unit_of(b_grid) / output->scale);
  return model_.runs_on_bytes({a_grid, b_grid, output}) ? snap_as_codes(steps, *output)
                                                        : snap(steps, *output);
}

at::Tensor Simulation::add_and_activate(NodeId id, const at::Tensor& operand,
                                        const Values& values) const {
  const Node& node = model_.graph[id];
  const std::optional<Grid>& grid = model_.operand_grid(id);
  const at::Tensor& table = layers_[id].table;
  const bool adds = node.residual != kNoNode;
  const Grid residual = model_.nodes[adds ? node.residual : id].output.value_or(Grid());
  if (!table.defined() || !grid) {
    const at::Tensor sum = operand.mul(unit_of(grid));
    if (adds) sum.add_(values[node.residual].mul(residual.scale));
    return quantize(reference::activate(sum, node.activation, node.leak), model_.nodes[id].output);
  }
  const at::Tensor codes = operand.add(grid->zero_point);
  if (adds) codes.mul_(kCodes).add_(values[node.residual]).add_(residual.zero_point);
  at::Tensor looked_up = table.take(codes.to(at::kLong));
  if (!model_.has_byte_gate(id) || node.activation == Activation::kHardSigmoid) return looked_up;
  return multiply(id, operand, grid, looked_up, kGateGrid);
}

at::Tensor Simulation::run_weights(NodeId id, const Values& values) const {
  const Node& node = model_.graph[id];
  const IntegerNode& integers = model_.nodes[id];
  const Layer& layer = layers_[id];
  const at::Tensor sums =
      convolve(node, values[node.input].to(layer.weights.scalar_type()), layer.weights, nullptr);
  const at::Tensor product =
      layer.biases.is_floating_point()
          ? sums.mul_(layer.multipliers).add_(layer.biases)
          : sums.to(at::kInt).add_(layer.biases).to(at::kFloat).mul_(layer.multipliers);
  if (!ends_at_product(node)) {
    return add_and_activate(id, integers.inner ? snap(product, *integers.inner) : product, values);
  }
  return integers.output ? snap(product, narrowed(*integers.output, node.activation))
                         : reference::activate(product, node.activation, 0);
}

at::Tensor Simulation::run(NodeId id, const Values& values) const {
  const Node& node = model_.graph[id];
  const at::Tensor& input = values[node.input];
  const auto grid_of = [&](NodeId of) { return model_.nodes[of].output; };
  const auto real = [&](NodeId of) { return values[of].mul(unit_of(grid_of(of))); };
  const std::optional<Grid> output = grid_of(id);
  switch (node.op) {
    case Op::kMaxPool:
      return max_pool(node.window, input, nullptr).values;
    case Op::kChannelSelect:
      return input.index_select(3, layers_[id].table);
    case Op::kAveragePool:
      if (!covers(node.window, input.size(1), input.size(2))) {
        const at::Tensor means = average_pool(node.window, real(node.input));
        return output && model_.runs_on_bytes({grid_of(node.input), output})
                   ? snap_as_codes(in_steps(means, *output), *output)
                   : quantize(means, output);
      }
      [[fallthrough]];
    case Op::kGlobalAveragePool: {
      const auto area = static_cast<float>(input.size(1) * input.size(2));
      at::Tensor steps = input.sum({1, 2}, true, at::kDouble)
                             .to(at::kFloat)
                             .mul_(unit_of(grid_of(node.input)) / (unit_of(output) * area));
      return output ? snap(steps, *output) : steps;
    }
    case Op::kPointwise:
      return add_and_activate(id, input, values);
    case Op::kMultiply:
      return multiply(id, input, grid_of(node.input), values[node.others[0]],
                      grid_of(node.others[0]));
    case Op::kConcat: {
      std::vector<at::Tensor> parts;
      for (const NodeId read : node.inputs()) parts.push_back(real(read));
      return quantize(at::cat(parts, 3), output);
    }
    default:
      return run_weights(id, values);
  }
}

at::Tensor Simulation::logits(const at::Tensor& images) const {
  return logits_with(0, quantize(images, model_.nodes[0].output), Values(model_.graph.size()));
}

Simulation::Values Simulation::all_values(const at::Tensor& images) const {
  const ExactArithmetic exact;
  Values values = {quantize(images, model_.nodes[0].output)};
  for (NodeId id = 1; id < model_.graph.size(); ++id) values.push_back(run(id, values));
  return values;
}

at::Tensor Simulation::logits_with(NodeId given, at::Tensor output, Values values) const {
  const ExactArithmetic exact;
  const Graph& graph = model_.graph;
  values[given] = std::move(output);
  for (NodeId id = given + 1; id < graph.size(); ++id) {
    values[id] = run(id, values);
    for (const NodeId done : graph.last_read_by(id)) values[done].reset();
  }
  return values.back().flatten(1).mul(unit_of(model_.nodes.back().output));
}

}  // namespace qat
