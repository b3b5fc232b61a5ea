#include <ATen/TensorOperators.h>
#include <ATen/ops/linalg_cholesky_ex.h>

#include <map>

#include "core/launch/activity.h"
#include "core/ptq/survey.h"
#include "core/ptq/weight_positions.h"

namespace qat::passes {
namespace {

// The moments of so many inputs take 256 MB.
constexpr int64_t kMostInputs = 8192;
constexpr int64_t kInputsAtOnce = 64;
// The share by which each input's own power is raised, even with endless samples.
constexpr double kLeastDamping = 0.01;

// Of an output that linear layers read.
struct InputMoments {
  std::vector<NodeId> readers;
  at::Tensor products;  // Of each two channels, summed.
  int64_t samples = 0;

  void add(const at::Tensor& output) {
    const at::Tensor rows = output.flatten(0, 2);
    if (!products.defined()) products = rows.new_zeros({rows.size(1), rows.size(1)});
    products.addmm_(rows.t(), rows);
    samples += rows.size(0);
  }
};

bool can_compensate(const Model& model, NodeId id) {
  const Graph& graph = model.graph();
  const std::optional<QuantizerSpec>& spec = model.placement()[id].weights;
  if (!spec || spec->method().tanh_weights) return false;
  const NodeId input = graph[id].input();
  return input != 0 && graph.fan_in(id) == graph.weight_shape(id)[1] &&
         graph.fan_in(id) == graph.channels(input) && graph.fan_in(id) <= kMostInputs;
}

// The inputs from the strongest down, and for each the share of every earlier one's rounding error
// that its weight takes on. Those come from the Cholesky factor of the moments.
struct Feedback {
  at::Tensor order;
  at::Tensor shares;  // A row for each input. Undefined if the moments are not finite.
};

Feedback feedback_of(const at::Tensor& products, int64_t samples) {
  const at::Tensor weakest_first = products.diagonal().argsort(/*stable=*/true);
  const at::Tensor moments =
      products.index_select(0, weakest_first).index_select(1, weakest_first).to(at::kDouble);
  // Few samples make inputs look more alike than they are.
  const double damping =
      kLeastDamping + static_cast<double>(moments.size(0)) / static_cast<double>(samples);
  moments.diagonal().mul_(1 + damping).add_(kMinScale);
  const auto [factor, failure] = at::linalg_cholesky_ex(moments);
  if (failure.item<int>() != 0) return {};
  return {weakest_first.flip(0),
          (factor / factor.diagonal()).flip({0, 1}).t().to(at::kFloat).contiguous()};
}

// `positions` and `stays` are inputs x outputs, in the feedback's order. A code that stays is the
// nearest.
at::Tensor round_in_turn(const at::Tensor& positions, const at::Tensor& stays,
                         const at::Tensor& shares, const at::Tensor& lowest,
                         const at::Tensor& highest) {
  const at::Tensor errors = positions.new_zeros(positions.sizes());
  const at::Tensor codes = positions.clone();
  for (int64_t first = 0; first < codes.size(0); first += kInputsAtOnce) {
    const int64_t end = std::min(first + kInputsAtOnce, codes.size(0));
    codes.slice(0, first, end)
        .addmm_(shares.slice(0, first, end).slice(1, 0, first), errors.slice(0, 0, first));
    for (int64_t input = first; input < end; ++input) {
      const at::Tensor code = codes[input].addmv_(errors.slice(0, first, input).t(),
                                                  shares[input].slice(0, first, input));
      code.copy_(positions[input].where(stays[input], code).round_().clamp_(lowest, highest));
      errors[input].copy_(positions[input] - code);
    }
  }
  return codes;
}

// Each channel keeps its extremes, to which every step fits its grid anew, and its zeros.
void compensate_layer(const Model& model, NodeId id, const Feedback& feedback) {
  const WeightPositions layer(model, id);
  const at::Tensor& positions = layer.positions;
  const at::Tensor least = positions.amin(1, true);
  const at::Tensor most = positions.amax(1, true);
  const at::Tensor stays = (positions == least) | (positions == most) | (positions == 0);
  const auto in_order = [&](const at::Tensor& all) {
    return all.squeeze(2).t().cpu().index_select(0, feedback.order);
  };
  const at::Tensor codes =
      round_in_turn(in_order(positions), in_order(stays), feedback.shares,
                    least.round().clamp(layer.lowest, layer.highest).flatten().cpu(),
                    most.round().clamp(layer.lowest, layer.highest).flatten().cpu());
  const at::Tensor chosen =
      codes.index_select(0, feedback.order.argsort()).t().unsqueeze(2).contiguous();
  layer.move_to(chosen.to(model.device()).clamp_(least, most), ~stays);
}

}  // namespace

void compensate_rounding(const PassContext& context) {
  const Model& model = context.model;
  std::map<NodeId, InputMoments> inputs;
  for (NodeId id = 1; id < model.graph().size(); ++id) {
    if (can_compensate(model, id)) inputs[model.graph()[id].input()].readers.push_back(id);
  }
  const PassContext brief = with_fewer_batches(context);
  Survey survey(brief, {.batch_statistics = context.batch_statistics});
  survey.options().watch = [&](NodeId id, const Operand& output) {
    if (inputs.contains(id)) inputs[id].add(output.real_floats());
  };
  const int64_t images = survey.run("compensating the weights' rounding");
  int64_t layers = 0;
  for (const auto& [id, moments] : inputs) {
    report_activity("compensating the weights' rounding");
    context.group.all_reduce(moments.products, Reduction::kSum);
    const Feedback feedback =
        feedback_of(moments.products.cpu(), moments.samples * context.group.size());
    if (!feedback.shares.defined()) continue;
    for (const NodeId reader : moments.readers) compensate_layer(model, reader, feedback);
    layers += std::ssize(moments.readers);
  }
  context.say(fmt::format("compensated the rounding of {} layers on {} images", layers, images));
}

}  // namespace qat::passes
