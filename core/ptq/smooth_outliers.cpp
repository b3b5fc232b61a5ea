#include <ATen/TensorOperators.h>
#include <ATen/ops/stack.h>

#include <map>

#include "core/graph/transformers.h"
#include "core/launch/activity.h"
#include "core/ptq/survey.h"

namespace qat::passes {
namespace {

// SmoothQuant's alpha is tried in so many steps from 0 on.
constexpr int kAlphaSteps = 10;

// How far channels are made alike. A later image may go beyond what a channel was seen to reach,
// and is then clipped unless the channel has been left some room.
struct Levelling {
  double floor;  // All channels below this quantile of reach count as reaching it.
  double most_alpha;
  bool heeds_weights;
};
constexpr Levelling kOfDenseChannels = {0.5, 0.7, true};
// Most of a GELU's channels fire rarely, and so show little of their reach.
constexpr Levelling kOfRareChannels = {0.97, 0.8, false};

// An output that only products read, and what its channels hold.
struct Smoothed {
  // Views, with a row for each channel. Dividing those of `scaled` divides the output, and what is
  // added to `shifted`, if there is one, is added to the output.
  std::vector<at::Tensor> scaled;
  at::Tensor shifted;
  Levelling levelling = kOfDenseChannels;
  std::vector<NodeId> readers;
  at::Tensor extremes;  // How far they go below zero, and above.
  at::Tensor moments;   // The sums of their values, of the squares, and of ones.

  void add(const at::Tensor& output) {
    const at::Tensor rows = output.flatten(0, 2);
    const at::Tensor reach = at::stack({rows.amin(0).neg(), rows.amax(0)});
    const at::Tensor sums = rows.sum(0).to(at::kDouble);
    const at::Tensor own = at::stack(
        {sums, rows.square().sum(0).to(at::kDouble), sums.new_full(sums.sizes(), rows.size(0))});
    extremes = extremes.defined() ? extremes.maximum(reach) : reach;
    moments = moments.defined() ? moments + own : own;
  }
};

// A view: outputs x places in the window x inputs.
at::Tensor weights_by_input(const Model& model, NodeId id) {
  const at::Tensor weights = model.weights_of(model.parameters(), id);
  return weights.movedim(1, -1).view({weights.size(0), -1, weights.size(1)});
}

bool is_plain_product(const Model& model, NodeId id) {
  const Node& node = model.graph()[id];
  const std::optional<QuantizerSpec>& spec = model.placement()[id].weights;
  return node.has_weights() && node.norm() == nullptr && !(spec && spec->method().tanh_weights);
}

// Padding and dropout would leave zeros among values that have been shifted.
bool can_undo_smoothing(const Model& model, NodeId id) {
  const Node& node = model.graph()[id];
  const auto* conv = std::get_if<op::Conv>(&node.op);
  return is_plain_product(model, id) && node.weights()->input_dropout == 0 &&
         (conv == nullptr || (conv->groups == 1 && !conv->window.has_padding()));
}

// Attention's result is a mean of its values, and so follows the layer that makes those.
std::optional<Smoothed> through_values(const Model& model, NodeId id,
                                       const std::vector<int>& reads) {
  const Graph& graph = model.graph();
  const NodeId source = graph[id].inputs.back();
  const Node& node = graph[source];
  const NodePlacement& placed = model.placement()[source];
  if (reads[source] > 1 || !is_plain_product(model, source) || node.inputs.size() > 1 ||
      node.activation() != Activation::kNone || placed.output != kNoQuantizer ||
      (placed.weights && !placed.weights->per_channel) ||
      model.placement()[id].inner != kNoQuantizer) {
    return std::nullopt;
  }
  const int64_t first = graph.channels(source) - graph.channels(id);
  const at::Tensor biases = model.biases_of(source).slice(0, first);
  return Smoothed{{weights_by_input(model, source).slice(0, first), biases}, biases};
}

std::optional<Smoothed> handles_of(const Model& model, NodeId id, const std::vector<int>& reads) {
  const Node& node = model.graph()[id];
  if (node.is<op::LayerNorm>()) {
    const std::vector<at::Tensor> own = model.plain_parameters_of(model.parameters(), id);
    return Smoothed{own, own[1]};
  }
  // After a quantizer, runtimes look a GELU up in one table for all channels.
  if (node.rescales() && model.placement()[id].inner == kNoQuantizer) {
    return Smoothed{{model.channels_of(model.output_scales(), id)}, {}, kOfRareChannels};
  }
  return node.traits().attends ? through_values(model, id, reads) : std::nullopt;
}

std::map<NodeId, Smoothed> outputs_to_smooth(const Model& model) {
  const Graph& graph = model.graph();
  std::vector<int> reads(graph.size());
  std::vector<std::vector<NodeId>> products(graph.size());
  for (NodeId id = 1; id < graph.size(); ++id) {
    for (const NodeId read : graph[id].inputs) ++reads[read];
    if (can_undo_smoothing(model, id)) products[graph[id].input()].push_back(id);
  }
  std::map<NodeId, Smoothed> outputs;
  for (NodeId id = 1; id < graph.output(); ++id) {
    if (model.placement()[id].output == kNoQuantizer || reads[id] != std::ssize(products[id]))
      continue;
    if (std::optional<Smoothed> output = handles_of(model, id, reads)) {
      outputs.emplace(id, std::move(*output)).first->second.readers = products[id];
    }
  }
  return outputs;
}

// The variance that rounding adds to the readers' outputs, if an output's channels are centred
// and divided by some factors. A rounding error is taken to be uniform, and independent of all
// else.
class RoundingNoise {
 public:
  RoundingNoise(const Model& model, NodeId id, const Smoothed& output)
      : model_(model),
        readers_(output.readers),
        scheme_(model.placement().quantizers[model.placement()[id].output].spec.scheme),
        means_((output.moments[0] / output.moments[2]).to(at::kFloat) * output.shifted.defined()),
        variances_((output.moments[1] / output.moments[2]).to(at::kFloat) - means_.square()),
        extremes_(output.extremes + at::stack({means_, -means_})) {}

  [[nodiscard]] const at::Tensor& means() const { return means_; }
  [[nodiscard]] at::Tensor reach() const { return extremes_.amax(0); }

  [[nodiscard]] double with(const at::Tensor& factors) const {
    const at::Tensor extent = (extremes_ / factors).amax(1);
    const at::Tensor input_step =
        (scheme_.symmetric ? 2 * extent.max() : extent.sum()) / steps_of(scheme_);
    const at::Tensor input_power = (variances_ / factors.square()).sum();
    at::Tensor noise = input_step.new_zeros({});
    for (const NodeId reader : readers_) {
      const at::Tensor weights = weights_by_input(model_, reader) * factors;
      noise += input_step.square() * weights.square().sum();
      const std::optional<QuantizerSpec>& spec = model_.placement()[reader].weights;
      if (!spec) continue;
      at::Tensor peaks = weights.abs().amax({1, 2});
      if (!spec->per_channel) peaks = peaks.max().expand_as(peaks);
      noise += (2 * peaks / steps_of(spec->scheme)).square().sum() * weights.size(1) * input_power;
    }
    return noise.item<double>();
  }

 private:
  static float steps_of(const Scheme& scheme) { return scheme.code_max - scheme.code_min; }

  const Model& model_;
  std::vector<NodeId> readers_;
  Scheme scheme_;
  at::Tensor means_;
  at::Tensor variances_;
  at::Tensor extremes_;
};

// Relative to their geometric mean, so that a learning rate means what it did.
at::Tensor log_of_reach(const at::Tensor& reach, double floor) {
  const at::Tensor logs = reach.maximum(reach.quantile(floor)).log();
  return logs - logs.mean();
}

// Those of the alpha with the least noise, or all ones if none helps.
at::Tensor best_factors(const Model& model, const Smoothed& output, const RoundingNoise& noise) {
  std::vector<at::Tensor> peaks;
  peaks.reserve(output.readers.size());
  for (const NodeId reader : output.readers) {
    peaks.push_back(weights_by_input(model, reader).abs().amax({0, 1}));
  }
  const at::Tensor of_inputs = log_of_reach(noise.reach(), output.levelling.floor);
  const at::Tensor of_weights = log_of_reach(at::stack(peaks).amax(0), kOfDenseChannels.floor) *
                                output.levelling.heeds_weights;
  at::Tensor best = of_inputs.new_ones(of_inputs.sizes());
  double least = noise.with(best);
  for (int step = 0; step <= kAlphaSteps; ++step) {
    const double alpha = output.levelling.most_alpha * step / kAlphaSteps;
    const at::Tensor factors = (alpha * of_inputs - (1 - alpha) * of_weights).exp();
    // Channels that are all silent give NaN, which is never less.
    if (const double own = noise.with(factors); own < least) {
      best = factors;
      least = own;
    }
  }
  return best;
}

void smooth(const Model& model, NodeId id, const Smoothed& output) {
  const RoundingNoise noise(model, id, output);
  const at::Tensor factors = best_factors(model, output, noise);
  for (const NodeId reader : output.readers) {
    const at::Tensor weights = weights_by_input(model, reader);
    model.biases_of(reader).add_((weights * noise.means()).sum({1, 2}, false, at::kDouble));
    weights.mul_(factors);
  }
  if (output.shifted.defined()) output.shifted.sub_(noise.means());
  for (const at::Tensor& rows : output.scaled) rows.movedim(0, -1).div_(factors);
}

}  // namespace

bool smooth_outliers(const PassContext& context) {
  const Model& model = context.model;
  if (!is_like_transformer(model.graph())) return false;
  std::map<NodeId, Smoothed> outputs = outputs_to_smooth(model);
  if (outputs.empty()) return false;
  const PassContext brief = with_fewer_batches(context);
  Survey survey(brief, {.batch_statistics = context.batch_statistics});
  survey.options().watch = [&](NodeId id, const Operand& output) {
    if (outputs.contains(id)) outputs[id].add(output.real_floats());
  };
  const int64_t images = survey.run("smoothing outliers");
  for (const auto& [id, output] : outputs) {
    report_activity("smoothing outliers");
    context.group.all_reduce(output.extremes, Reduction::kMax);
    context.group.all_reduce(output.moments, Reduction::kSum);
    smooth(model, id, output);
  }
  context.say(
      fmt::format("smoothed the outliers of {} layers on {} images", outputs.size(), images));
  return true;
}

}  // namespace qat::passes
