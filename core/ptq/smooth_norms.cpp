#include <ATen/TensorOperators.h>
#include <ATen/ops/stack.h>

#include <map>

#include "core/graph/transformers.h"
#include "core/launch/activity.h"
#include "core/ptq/survey.h"

namespace qat::passes {
namespace {

// Statistics by channel settle on far fewer images than the ranges of whole tensors.
constexpr int64_t kBatchesForEachUsed = 8;
// SmoothQuant's alpha is tried in so many steps from 0 to 1.
constexpr int kAlphaSteps = 10;
// A channel counts as reaching at least this share of the median one, so that a silent one gets no
// huge factor.
constexpr double kLeastReach = 0.05;

// A LayerNorm that only products read, and what its channels hold.
struct SmoothedNorm {
  std::vector<NodeId> readers;
  at::Tensor extremes;  // How far they go below zero, and above.
  at::Tensor moments;   // The sums of their values, of the squares, and of ones.

  void add(const at::Tensor& output) {
    const at::Tensor rows = output.flatten(0, 2);
    const at::Tensor reach = at::stack({rows.amin(0).neg(), rows.amax(0)});
    const at::Tensor sums = rows.sum({0}, false, at::kDouble);
    const at::Tensor own = at::stack({sums, rows.square().sum({0}, false, at::kDouble),
                                      sums.new_full(sums.sizes(), rows.size(0))});
    extremes = extremes.defined() ? extremes.maximum(reach) : reach;
    moments = moments.defined() ? moments + own : own;
  }
};

// Padding would stay zero while the channels around it are shifted.
bool can_undo_smoothing(const Model& model, NodeId reader, size_t input) {
  const Node& node = model.graph()[reader];
  const auto* conv = std::get_if<op::Conv>(&node.op);
  return input == 0 && node.has_weights() && node.norm() == nullptr &&
         node.weights()->input_dropout == 0 &&
         (conv == nullptr || (conv->groups == 1 && !conv->window.has_padding()));
}

std::map<NodeId, SmoothedNorm> norms_to_smooth(const Model& model) {
  const Graph& graph = model.graph();
  std::map<NodeId, SmoothedNorm> norms;
  for (NodeId id = 1; id < graph.size(); ++id) {
    const std::vector<NodeId>& inputs = graph[id].inputs;
    for (size_t index = 0; index < inputs.size(); ++index) {
      const auto norm = norms.find(inputs[index]);
      if (norm == norms.end()) continue;
      const std::optional<QuantizerSpec>& spec = model.placement()[id].weights;
      if (can_undo_smoothing(model, id, index) && !(spec && spec->method().tanh_weights)) {
        norm->second.readers.push_back(id);
      } else {
        norms.erase(norm);
      }
    }
    const bool is_rounded = model.placement()[id].output != kNoQuantizer;
    if (graph[id].is<op::LayerNorm>() && is_rounded && id != graph.output()) norms[id];
  }
  return norms;
}

// A view: outputs x places in the window x inputs.
at::Tensor weights_by_input(const Model& model, NodeId id) {
  const at::Tensor weights = model.weights_of(model.parameters(), id);
  return weights.movedim(1, -1).view({weights.size(0), -1, weights.size(1)});
}

// The variance that rounding adds to the readers' outputs, if a norm's channels are centred and
// divided by some factors. A rounding error is taken to be uniform, and independent of all else.
class RoundingNoise {
 public:
  RoundingNoise(const Model& model, NodeId id, const SmoothedNorm& norm)
      : model_(model),
        readers_(norm.readers),
        scheme_(model.placement().quantizers[model.placement()[id].output].spec.scheme),
        means_((norm.moments[0] / norm.moments[2]).to(at::kFloat)),
        variances_((norm.moments[1] / norm.moments[2]).to(at::kFloat) - means_.square()),
        extremes_(norm.extremes + at::stack({means_, -means_})) {}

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
at::Tensor log_of_reach(const at::Tensor& reach) {
  const at::Tensor logs = reach.maximum(kLeastReach * reach.median()).log();
  return logs - logs.mean();
}

// Those of the alpha with the least noise, or all ones if none helps.
at::Tensor best_factors(const Model& model, const SmoothedNorm& norm, const RoundingNoise& noise) {
  std::vector<at::Tensor> peaks;
  peaks.reserve(norm.readers.size());
  for (const NodeId reader : norm.readers) {
    peaks.push_back(weights_by_input(model, reader).abs().amax({0, 1}));
  }
  const at::Tensor of_inputs = log_of_reach(noise.reach());
  const at::Tensor of_weights = log_of_reach(at::stack(peaks).amax(0));
  at::Tensor best = of_inputs.new_ones(of_inputs.sizes());
  double least = noise.with(best);
  for (int step = 0; step <= kAlphaSteps; ++step) {
    const double alpha = static_cast<double>(step) / kAlphaSteps;
    const at::Tensor factors = (alpha * of_inputs - (1 - alpha) * of_weights).exp();
    // Channels that are all silent give NaN, which is never less.
    if (const double own = noise.with(factors); own < least) {
      best = factors;
      least = own;
    }
  }
  return best;
}

void smooth(const Model& model, NodeId id, const SmoothedNorm& norm) {
  const RoundingNoise noise(model, id, norm);
  const at::Tensor factors = best_factors(model, norm, noise);
  const at::Tensor biases = model.parameters().slice(0, model.channel_count(), model.first_plain());
  for (const NodeId reader : norm.readers) {
    const at::Tensor weights = weights_by_input(model, reader);
    model.channels_of(biases, reader)
        .add_((weights * noise.means()).sum({1, 2}, false, at::kDouble));
    weights.mul_(factors);
  }
  const std::vector<at::Tensor> own = model.plain_parameters_of(model.parameters(), id);
  own[0].div_(factors);
  own[1].sub_(noise.means()).div_(factors);
}

}  // namespace

void smooth_norms(const PassContext& context) {
  const Model& model = context.model;
  std::map<NodeId, SmoothedNorm> norms = norms_to_smooth(model);
  if (!is_like_transformer(model.graph()) || norms.empty()) return;
  PassContext brief = context;
  brief.sweep.max_batches = (context.sweep.max_batches - 1) / kBatchesForEachUsed + 1;
  Survey survey(brief, {.batch_statistics = context.batch_statistics});
  survey.options().watch = [&](NodeId id, const Operand& output) {
    if (norms.contains(id)) norms[id].add(output.real_floats());
  };
  const int64_t images = survey.run("smoothing the norms");
  for (const auto& [id, norm] : norms) {
    report_activity("smoothing the norms");
    context.group.all_reduce(norm.extremes, Reduction::kMax);
    context.group.all_reduce(norm.moments, Reduction::kSum);
    smooth(model, id, norm);
  }
  context.say(fmt::format("smoothed {} norms on {} images", norms.size(), images));
}

}  // namespace qat::passes
