#include "core/engine/simulation.h"

#include <ATen/Context.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "core/engine/convolution.h"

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

// Rounds and clips values that are already in units of the grid.
at::Tensor snap(const at::Tensor& steps, const Grid& grid) {
  return steps.round_().clamp_(grid.code_min - grid.zero_point, grid.code_max - grid.zero_point);
}

// Whether every partial sum, in any order and for any input, is below 2^24.
bool sums_fit_float(const at::Tensor& weights, const Grid& input) {
  const at::Tensor rows = weights.flatten(1).to(at::kDouble);
  const at::Tensor positive = rows.clamp_min(0).sum(1);
  const at::Tensor negative = rows.clamp_max(0).sum(1).neg();
  const double above = input.code_max - input.zero_point;
  const double below = input.zero_point - input.code_min;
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
  for (NodeId id = 0; id < model_.graph.size(); ++id) layers_.push_back(prepare(id, device));
}

Simulation::Layer Simulation::prepare(NodeId id, at::Device device) const {
  const Node& node = model_.graph[id];
  if (!node.has_weights()) return {};
  const IntegerNode& integers = model_.nodes[id];
  const Grid input = model_.output_grid(node.input);
  const std::optional<Grid>& product = integers.before_add ? integers.before_add : integers.output;

  const at::Tensor multipliers = integers.weight_scales.clone();
  for (float& multiplier : std::span(multipliers.data_ptr<float>(), node.channels)) {
    multiplier = input.scale * multiplier / (product ? product->scale : 1.0F);
  }
  Layer layer = {.weights = integers.weights.to(
                     device, sums_fit_float(integers.weights, input) ? at::kFloat : at::kDouble),
                 .biases = integers.biases.to(device),
                 .multipliers = multipliers.to(device)};
  if (node.op == Op::kConv)
    layer.weights = layer.weights.contiguous(at::MemoryFormat::ChannelsLast);
  if (integers.before_add) {
    layer.sums = tabulate_sums(*integers.before_add, model_.output_grid(node.residual),
                               model_.output_grid(id))
                     .to(device);
  }
  return layer;
}

// No activation appears here: a grid that was fitted to one clips where it does.
at::Tensor Simulation::run(NodeId id, const std::vector<at::Tensor>& values) const {
  const Node& node = model_.graph[id];
  const at::Tensor& input = values[node.input];
  if (node.op == Op::kMaxPool) return max_pool(node.window, input, nullptr).values;
  if (node.op == Op::kGlobalAveragePool) {
    const Grid output = model_.output_grid(id);
    const auto area = static_cast<float>(input.size(1) * input.size(2));
    const float multiplier = model_.output_grid(node.input).scale / (output.scale * area);
    return snap(input.sum({1, 2}, true, at::kDouble).to(at::kFloat).mul_(multiplier), output);
  }

  const IntegerNode& integers = model_.nodes[id];
  const Layer& layer = layers_[id];
  at::Tensor product = convolve(node, input.to(layer.weights.scalar_type()), layer.weights, nullptr)
                           .to(at::kInt)
                           .add_(layer.biases)
                           .to(at::kFloat)
                           .mul_(layer.multipliers);
  if (!integers.before_add) return integers.output ? snap(product, *integers.output) : product;

  const float zero_points =
      integers.before_add->zero_point * kCodes + model_.output_grid(node.residual).zero_point;
  const at::Tensor pairs = snap(product, *integers.before_add)
                               .mul_(kCodes)
                               .add_(values[node.residual])
                               .add_(zero_points);
  return layer.sums.take(pairs.to(at::kLong));
}

at::Tensor Simulation::logits(const at::Tensor& images) const {
  const ExactArithmetic exact;
  const Graph& graph = model_.graph;
  const Grid input = model_.output_grid(0);
  std::vector<at::Tensor> values(graph.size());
  values[0] = snap(images.div(images.new_full({1}, input.scale)), input);
  for (NodeId id = 1; id < graph.size(); ++id) {
    values[id] = run(id, values);
    for (const NodeId done : graph.last_read_by(id)) values[done].reset();
  }
  const std::optional<Grid>& output = model_.nodes.back().output;
  return values.back().flatten(1).mul(output ? output->scale : 1.0F);
}

}  // namespace qat
