#include <ATen/TensorOperators.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/zeros_like.h>

#include "core/ptq/channel_groups.h"
#include "core/ptq/layer_state.h"
#include "core/ptq/sensitivity.h"
#include "core/ptq/survey.h"

namespace qat::passes {
namespace {

constexpr int64_t kProfiledImages = 128;
constexpr int kSweeps = 3;  // Over all groups, since a layer ties two of them together.
constexpr int kIterations = 40;
// A range is taken as this norm of its channels' extents, which unlike their maximum has a slope.
constexpr double kNorm = 8;
constexpr double kMostFactor = 16;
// A channel passes a factor through a ReLU6 only with this much room above all that it has shown.
constexpr double kRelu6Room = 1.5;
constexpr double kSlightShare = 0.01;  // Of the mean channel's part in the noise.
// A group stays as it is unless its noise falls to this share.
constexpr double kWorthwhile = 0.9;

// The noise that one tensor's rounding adds to the logits, if channel c takes on a factor k[c]:
//   sum over its grids g of (norm over c of extents[g, c] * k[c]^sign)^2 * weights[g]
//   * sum over c of exposure[c] * k[c]^(-2 sign)
// The channels of each group of a convolution count on their own.
struct Noise {
  at::Tensor powers;   // groups x grids x channels: extents^kNorm, with the largest of a grid at 1.
  at::Tensor weights;  // groups x grids x 1, times the square of that largest extent.
  at::Tensor exposure;  // groups x 1 x channels
  double sign;

  Noise(const at::Tensor& extents, const at::Tensor& grid_weights, at::Tensor exposed,
        double direction)
      : exposure(std::move(exposed)), sign(direction) {
    const at::Tensor largest = extents.amax(2, true).clamp_min_(1e-30);
    powers = (extents / largest).pow_(kNorm);
    weights = grid_weights * largest.square();
  }

  // Adds each channel's share of what grows with its factor to `rising`, and of what shrinks to
  // `falling`. Each of the two adds up to the noise.
  void add_slopes(const at::Tensor& factors, const at::Tensor& rising,
                  const at::Tensor& falling) const {
    const at::Tensor own = factors.pow(sign).view(exposure.sizes());
    const at::Tensor raised = own.pow(kNorm);
    const at::Tensor sums = powers.bmm(raised.transpose(1, 2)).clamp_min_(1e-100);
    const at::Tensor steps = sums.pow(2 / kNorm) * weights;
    const at::Tensor exposed = exposure / own.square();
    const at::Tensor by_range =
        (steps / sums).transpose(1, 2).bmm(powers) * raised * exposed.sum(2, true);
    (sign > 0 ? rising : falling).add_(by_range.flatten());
    (sign > 0 ? falling : rising).add_((exposed * steps.sum(1, true)).flatten());
  }
};

at::Tensor as_row(const at::Tensor& channels) { return channels.reshape({1, 1, -1}); }

double squared_step(const Scheme& scheme, bool two_sided) {
  return std::pow((two_sided ? 2.0 : 1.0) / (scheme.code_max - scheme.code_min), 2);
}

class Equalizer {
 public:
  Equalizer(const Model& model, std::vector<NodeProfile> profiles)
      : model_(model), graph_(model.graph()), profiles_(std::move(profiles)) {}

  // `so_far` are the factors that the group has already taken on. Returns its further ones.
  at::Tensor equalize(const ChannelGroup& group, const at::Tensor& so_far) {
    const std::vector<Noise> noises = noises_of(group);
    at::Tensor least = 1 / kMostFactor / so_far;
    at::Tensor most = kMostFactor / so_far;
    for (const NodeId id : group.members) {
      if (graph_[id].activation() != Activation::kRelu6) continue;
      const at::Tensor room =
          clamp_high(Activation::kRelu6) / kRelu6Room / profiles_[id].output.peak;
      const at::Tensor is_clamped = room < 1 - 1e-6;
      most = most.minimum(room).masked_fill_(is_clamped, 1);
      least.masked_fill_(is_clamped, 1);
    }
    at::Tensor factors = so_far.new_ones(so_far.sizes());
    double before = 0;
    double after = 0;
    for (int iteration = 0; iteration < kIterations; ++iteration) {
      const at::Tensor rising = at::zeros_like(factors);
      const at::Tensor falling = at::zeros_like(factors);
      for (const Noise& noise : noises) noise.add_slopes(factors, rising, falling);
      after = rising.sum().item<double>();
      if (iteration == 0) before = after;
      // A channel that has little part in the noise is left alone.
      const double slight = kSlightShare * after / static_cast<double>(factors.numel());
      factors = (factors * ((falling + slight) / (rising + slight)).pow(1 / (kNorm + 2)))
                    .clamp(least, most);
    }
    if (!(after < kWorthwhile * before)) return factors.fill_(1);
    apply(group, factors);
    return factors;
  }

 private:
  [[nodiscard]] std::vector<Noise> noises_of(const ChannelGroup& group) const {
    const Placement& placement = model_.placement();
    std::vector<Noise> noises;
    for (const NodeId id : group.members) {
      const NodePlacement& placed = placement[id];
      const auto& [output, product] = profiles_[id];
      const at::Tensor& cost = graph_[id].has_weights() ? product.cost : output.cost;
      if (placed.output != kNoQuantizer && !placed.borrows_output)
        noises.push_back(of_activations(placement.quantizers[placed.output], output, cost));
      if (placed.inner != kNoQuantizer)
        noises.push_back(of_activations(placement.quantizers[placed.inner], product, cost));
      if (placed.weights && !placed.weights->per_channel && scales_its_weights(id))
        noises.push_back(of_writer(id, *placed.weights));
    }
    for (const NodeId id : group.readers) {
      const std::optional<QuantizerSpec>& spec = placement[id].weights;
      if (spec && (!spec->per_channel || graph_.weight_shape(id)[1] > 1))
        noises.push_back(of_reader(id, *spec));
    }
    return noises;
  }

  [[nodiscard]] bool scales_its_weights(NodeId id) const {
    return graph_[id].norm() == nullptr || model_.placement().numerics.folds_norm;
  }

  // With few bits, the best range clips much of the tail.
  static Noise of_activations(const ActivationQuantizer& quantizer, const ChannelProfile& values,
                              const at::Tensor& cost) {
    const QuantizerSpec& spec = quantizer.spec;
    const at::Tensor extents = values.peak.minimum(values.tail * (0.2 + 0.4 * spec.bits));
    const double step =
        squared_step(spec.scheme, quantizer.bounds.below > 0 || spec.scheme.code_min < 0);
    return {as_row(extents), cost.new_full({1, 1, 1}, step), as_row(cost), 1};
  }

  // groups x their outputs x their inputs: the largest of the weights that are rounded.
  [[nodiscard]] at::Tensor weight_extents(NodeId id) const {
    const at::Tensor largest = grouped_weights(model_, id).abs().amax(2);
    const at::Tensor fold = LayerState(model_, id).fold().abs().view({largest.size(0), -1, 1});
    return (largest * fold).to(at::kCPU, at::kDouble);
  }

  // groups x their outputs x 1: what noise in a rounded weight costs, for an input of variance 1.
  [[nodiscard]] at::Tensor weight_costs(NodeId id, const QuantizerSpec& spec) const {
    const at::Tensor weights = grouped_weights(model_, id);
    const at::Tensor gain = LayerState(model_, id).gain().flatten().to(at::kCPU, at::kDouble);
    return (profiles_[id].product.cost * gain.square()).view({weights.size(0), -1, 1}) *
           (squared_step(spec.scheme, true) * static_cast<double>(weights.size(2)));
  }

  // groups x 1 x their inputs. The images, which have no profile, are normalized.
  [[nodiscard]] at::Tensor input_variances(NodeId id) const {
    const NodeId input = graph_[id].input();
    const at::Tensor variances = profiles_[input].output.variance + (input == 0 ? 1 : 0);
    return variances.view({-1, 1, graph_.weight_shape(id)[1]});
  }

  [[nodiscard]] Noise of_writer(NodeId id, const QuantizerSpec& spec) const {
    const at::Tensor exposure = weight_costs(id, spec) * input_variances(id).sum(2, true);
    return {as_row(weight_extents(id).amax(2)), exposure.new_ones({1, 1, 1}), as_row(exposure), 1};
  }

  [[nodiscard]] Noise of_reader(NodeId id, const QuantizerSpec& spec) const {
    const at::Tensor costs = weight_costs(id, spec);
    if (spec.per_channel) return {weight_extents(id), costs, input_variances(id), -1};
    return {as_row(weight_extents(id).amax(1)), costs.new_ones({1, 1, 1}),
            as_row(input_variances(id) * costs.sum(1, true)), -1};
  }

  void apply(const ChannelGroup& group, const at::Tensor& factors) {
    rescale_channels(model_, group, factors.to(model_.device(), at::kFloat));
    for (const NodeId id : group.members) {
      for (const ChannelProfile& profile : {profiles_[id].output, profiles_[id].product}) {
        profile.peak.mul_(factors);
        profile.tail.mul_(factors);
        profile.variance.mul_(factors.square());
        profile.cost.div_(factors.square());
      }
    }
  }

  const Model& model_;
  const Graph& graph_;
  std::vector<NodeProfile> profiles_;
};

// Batch norm that has seen no batch says nothing of what the layers will compute.
bool has_statistics(const Model& model) {
  const Graph& graph = model.graph();
  return std::ranges::none_of(graph.all().ids(),
                              [&](NodeId id) { return graph[id].norm() != nullptr; }) ||
         model.running_statistics()[0].any().item<bool>();
}

}  // namespace

bool equalize(const PassContext& context) {
  const Model& model = context.model;
  const Graph& graph = model.graph();
  const std::vector<ChannelGroup> groups = find_channel_groups(model);
  if (groups.empty() || !has_statistics(model)) return false;
  const Chunks images = read_chunks(context, kProfiledImages);
  Equalizer equalizer(model, measure_sensitivity(context, model, images));
  std::vector<at::Tensor> factors;
  factors.reserve(groups.size());
  for (const ChannelGroup& group : groups) {
    factors.push_back(at::ones({graph.channels(group.members.front())}, at::kDouble));
  }
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    for (size_t index = 0; index < groups.size(); ++index) {
      go_on_unless_stopped(context, "equalizing");
      factors[index].mul_(equalizer.equalize(groups[index], factors[index]));
    }
  }
  int64_t changed = 0;
  int64_t through_relu6 = 0;
  for (size_t index = 0; index < groups.size(); ++index) {
    const auto own = (factors[index] != 1).sum().item<int64_t>();
    changed += own;
    const auto clamps = [&](NodeId id) { return graph[id].activation() == Activation::kRelu6; };
    if (std::ranges::any_of(groups[index].members, clamps)) through_relu6 += own;
  }
  const int64_t seen = images_in(context, images);
  context.say(fmt::format("equalized {} channels on {} images", changed, seen));
  if (through_relu6 > 0) {
    context.say(
        fmt::format("{} of them pass a ReLU6, whose clamp thus moves. Before and after, it is at "
                    "least {:.2g} times "
                    "the most that they reached",
                    through_relu6, kRelu6Room));
  }
  return true;
}

}  // namespace qat::passes
