#include "core/ptq/sensitivity.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>

#include <cmath>
#include <numeric>

#include "core/base/random.h"
#include "core/ptq/layer_state.h"
#include "core/ptq/survey.h"

namespace qat {
namespace {

constexpr int64_t kPixelsSampled = 128;  // Of each image.

// With a stride that visits every column.
at::Tensor sample_rows(const at::Tensor& map) {
  int64_t stride = std::max<int64_t>(map.size(1) * map.size(2) / kPixelsSampled, 1);
  while (std::gcd(stride, map.size(2)) > 1) ++stride;
  return map.flatten(0, 2).slice(0, 0, std::nullopt, stride);
}

class ChannelSums {
 public:
  ChannelSums(const Model& model, NodeId id)
      : pixels_(static_cast<double>(model.graph().shape(id).pixels())),
        sums_(model.parameters().new_zeros({kFields, model.graph().channels(id)}, at::kDouble)),
        peak_(model.parameters().new_zeros({model.graph().channels(id)})),
        places_(
            peak_.new_zeros({model.graph().shape(id).height, model.graph().shape(id).width, 1})) {}

  void add_values(const at::Tensor& rows) {
    const at::Tensor squares = rows.square();
    add_peaks(rows);
    sums_[kCount].add_(rows.size(0));
    sums_[kSum].add_(rows.sum(0));
    sums_[kSquares].add_(squares.sum(0));
    sums_[kFourths].add_(squares.square_().sum(0));
  }
  void add_peaks(const at::Tensor& rows) {
    peak_ = peak_.maximum(rows.amax(0)).maximum(-rows.amin(0));
  }
  void add_gradients(const at::Tensor& rows) { sums_[kGradients].add_(rows.square().sum(0)); }
  void add_places(const at::Tensor& gradient) {
    places_.add_(gradient.square().sum(3, true).sum(0));
  }

  [[nodiscard]] ChannelProfile profile(Group& group) const {
    group.all_reduce(sums_, Reduction::kSum);
    group.all_reduce(peak_, Reduction::kMax);
    group.all_reduce(places_, Reduction::kSum);
    const at::Tensor means = (sums_ / sums_[kCount]).cpu().nan_to_num_(0, 0, 0);
    return {.peak = peak_.to(at::kCPU, at::kDouble),
            .tail = (means[kFourths] / means[kSquares]).nan_to_num_(0, 0, 0).sqrt_(),
            .variance = (means[kSquares] - means[kSum].square()).clamp_min_(0),
            .cost = means[kGradients] * pixels_,
            .places = (places_ / places_.mean()).nan_to_num_(1, 1, 1)};
  }

 private:
  enum Field : uint8_t { kCount, kSum, kSquares, kFourths, kGradients, kFields };

  double pixels_;
  at::Tensor sums_;
  at::Tensor peak_;
  at::Tensor places_;
};

// No prediction depends on the mean of an image's logits.
at::Tensor random_direction(const at::Tensor& logits, Random& random) {
  const at::Tensor signs = at::empty(logits.sizes(), at::kFloat);
  for (float& sign : std::span(signs.data_ptr<float>(), signs.numel())) {
    sign = random.below(2) == 0 ? 1 : -1;
  }
  return ((signs - signs.mean(-1, true)) / std::sqrt(logits.size(-1))).to(logits.device());
}

}  // namespace

std::vector<NodeProfile> measure_sensitivity(const PassContext& context, const Model& floats,
                                             const Chunks& images) {
  const Graph& graph = floats.graph();
  Stream stream(context, floats, Stream::Kind::kFloat, {}, Workspace::Use::kTraining);
  Network& network = stream.network();
  std::vector<ChannelSums> outputs;
  std::vector<ChannelSums> products;
  std::vector<NodeId> layers;
  for (const NodeId id : graph.all().ids()) {
    outputs.emplace_back(floats, id);
    products.emplace_back(floats, id);
    if (graph[id].has_weights()) layers.push_back(id);
  }
  ForwardOptions options = {.trains = true};
  options.watch = [&](NodeId id, const Operand& output) {
    outputs[id].add_values(sample_rows(output.stored));
    if (graph[id].activation() == Activation::kRelu6)
      outputs[id].add_peaks(output.stored.flatten(0, 2));
    if (!graph[id].has_weights()) return;
    const ChannelTerms terms = stream.workspace().terms_of(floats, id);
    products[id].add_values(terms.shift.addcmul(sample_rows(network.product_of(id)), terms.gain));
  };
  Random random(context.group.rank());
  for (const at::Tensor& chunk : images) {
    go_on_unless_stopped(context, "measuring the layers' sensitivity");
    const at::Tensor logits = network.forward(graph.all(), chunk, options);
    network.backward(
        graph.all(), random_direction(logits, random),
        [&](int layer, const at::Tensor&) {
          const NodeId id = layers[layer];
          products[id].add_gradients(sample_rows(network.product_of(id)) /
                                     stream.workspace().terms_of(floats, id).gain);
          if (graph[id].traits().on_tokens) products[id].add_places(network.product_of(id));
        },
        [&](NodeId id, const at::Tensor& gradient) {
          outputs[id].add_gradients(sample_rows(gradient));
        });
  }
  std::vector<NodeProfile> profiles;
  for (const NodeId id : graph.all().ids()) {
    profiles.push_back({outputs[id].profile(context.group), products[id].profile(context.group)});
  }
  return profiles;
}

}  // namespace qat
