#include "core/ptq/layer_moments.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>

#include <algorithm>
#include <numeric>

#include "core/ptq/channel_groups.h"
#include "core/ptq/layer_state.h"
#include "core/ptq/survey.h"

namespace qat {
namespace {

constexpr int64_t kSamplesForEachInput = 128;
constexpr int64_t kFewestSamples = 4096;
constexpr int64_t kMostSamples = 32768;
constexpr int64_t kFewestImages = 128;
// A covariance is summed in bands of so many inputs, and only up to its diagonal.
constexpr int64_t kBand = 512;

Window window_of(const Node& node) {
  const auto* conv = std::get_if<op::Conv>(&node.op);
  return conv != nullptr ? conv->window : Window();
}

TensorShape positions_on(const at::Tensor& map, const Window& window) {
  return slid_over(window, {map.size(3), map.size(1), map.size(2)});
}

// About `wanted` of a chunk's positions, by a stride that visits every row and column.
at::Tensor choose_positions(const Window& window, const at::Tensor& chunk, int64_t wanted,
                            size_t turn) {
  const TensorShape shape = positions_on(chunk, window);
  const int64_t all = chunk.size(0) * shape.pixels();
  int64_t stride = std::max<int64_t>(all / wanted, 1);
  while (std::gcd(stride, shape.pixels()) > 1) --stride;
  return at::arange(static_cast<int64_t>(turn) % stride, all, stride,
                    chunk.options().dtype(at::kLong));
}

// groups x positions x what each group has.
at::Tensor by_group(const at::Tensor& patches, int64_t groups) {
  return patches.unflatten(2, {groups, -1}).permute({2, 0, 1, 3}).flatten(2).contiguous();
}

class MomentSums {
 public:
  MomentSums(Group& group, bool with_covariances)
      : group_(group), with_covariances_(with_covariances) {}

  void add(const at::Tensor& inputs, const at::Tensor& errors, const at::Tensor& weights) {
    if (sums_.samples == 0) begin(inputs, errors);
    inputs.sub_(pivot_);
    sums_.samples += inputs.size(1) * group_.size();
    const at::Tensor weighted = weights.defined() ? inputs * weights : inputs;
    total_.add_(weights.defined() ? weights.sum() : total_.new_full({}, inputs.size(1)));
    sums_.input_mean.add_(weighted.sum(1, true));
    sums_.error_mean.add_((weights.defined() ? errors * weights : errors).sum(1, true));
    if (!with_covariances_) return;
    const at::Tensor turned = weighted.transpose(1, 2);
    sums_.errors.baddbmm_(turned, errors);
    for (int64_t first = 0; first < inputs.size(2); first += kBand) {
      const int64_t end = first + kBand;
      sums_.inputs.slice(1, first, end)
          .slice(2, 0, end)
          .baddbmm_(turned.slice(1, first, end), inputs.slice(2, 0, end));
    }
  }

  [[nodiscard]] LayerMoments moments() && {
    group_.all_reduce(total_, Reduction::kSum);
    for (at::Tensor* sum : {&sums_.input_mean, &sums_.error_mean, &sums_.inputs, &sums_.errors}) {
      if (!sum->defined()) continue;
      group_.all_reduce(*sum, Reduction::kSum);
      *sum = sum->div_(total_).cpu();
    }
    if (with_covariances_) {
      const at::Tensor column = sums_.input_mean.transpose(1, 2);
      sums_.inputs.tril_().add_(sums_.inputs.tril(-1).transpose(1, 2));
      sums_.inputs.baddbmm_(column, sums_.input_mean, 1, -1);
      sums_.errors.baddbmm_(column, sums_.error_mean, 1, -1);
    }
    sums_.input_mean.add_(pivot_.cpu());
    return std::move(sums_);
  }

 private:
  // Without a pivot near the mean, floats would lose the variance of an input that hardly changes.
  void begin(const at::Tensor& inputs, const at::Tensor& errors) {
    pivot_ = inputs.mean(1, true);
    group_.all_reduce(pivot_, Reduction::kMax);
    total_ = inputs.new_zeros({1});
    const int64_t groups = inputs.size(0);
    sums_.input_mean = inputs.new_zeros({groups, 1, inputs.size(2)});
    sums_.error_mean = inputs.new_zeros({groups, 1, errors.size(2)});
    if (!with_covariances_) return;
    sums_.inputs = inputs.new_zeros({groups, inputs.size(2), inputs.size(2)});
    sums_.errors = inputs.new_zeros({groups, inputs.size(2), errors.size(2)});
  }

  Group& group_;
  bool with_covariances_;
  at::Tensor pivot_;
  at::Tensor total_;  // Of the samples' weights.
  LayerMoments sums_;
};

}  // namespace

at::Tensor gather_patches(const Operand& map, const Window& window, const at::Tensor& positions) {
  const at::Tensor& stored = map.stored;
  const TensorShape slid = positions_on(stored, window);
  const auto along = [&](const Axis& axis, const at::Tensor& outputs) {
    return (outputs * axis.stride - axis.padding_before).unsqueeze(1) +
           at::arange(axis.size, positions.options()) * axis.dilation;
  };
  const at::Tensor rows =
      along(window.height, positions.floor_divide(slid.width) % slid.height).unsqueeze(2);
  const at::Tensor columns = along(window.width, positions % slid.width).unsqueeze(1);
  const at::Tensor images = positions.floor_divide(slid.pixels()).view({-1, 1, 1});
  const at::Tensor inside =
      (rows >= 0) & (rows < stored.size(1)) & (columns >= 0) & (columns < stored.size(2));
  const at::Tensor pixels = ((images * stored.size(1) + rows) * stored.size(2) + columns) * inside;
  const at::Tensor units =
      map.to_real_units(inside.to(at::kFloat) * (map.holds_steps() ? kCodeUnit : 1));
  return stored.flatten(0, 2)
      .index_select(0, pixels.flatten())
      .to(at::kFloat)
      .mul_(units.view({-1, 1}))
      .view({positions.size(0), window.area(), -1});
}

LayerMoments measure_layer(const PassContext& context, Stream& floats, Stream& quantized,
                           NodeId first, NodeId id, bool with_covariances,
                           const at::Tensor& token_weights) {
  const Graph& graph = floats.model().graph();
  const Node& node = graph[id];
  const int64_t groups = grouped_weights(floats.model(), id).size(0);
  const LayerState layer(floats.model(), id);
  const at::Tensor weights =
      (layer.weights() * layer.factors()).unflatten(0, {groups, -1}).transpose(1, 2);

  const Chunks& all = quantized.chunks();
  int64_t samples = kFewestSamples;
  if (with_covariances)
    samples = std::clamp(kSamplesForEachInput * graph.fan_in(id), samples, kMostSamples);
  // An image has only one of the token that counts most.
  if (token_weights.defined()) samples = images_in(context, all) * graph.shape(id).pixels();
  const int64_t images = std::max(kFewestImages, samples / graph.shape(id).pixels());
  const int64_t chunks =
      std::clamp<int64_t>(images * std::ssize(all) / images_in(context, all), 1, std::ssize(all));
  const int64_t each = std::max<int64_t>(samples / chunks / context.group.size(), 1);

  MomentSums sums(context.group, with_covariances);
  for (size_t chunk = 0; std::cmp_less(chunk, chunks); ++chunk) {
    go_on_unless_stopped(context, "measuring the layers' errors");
    floats.run(chunk, {first, id - 1});
    if (&quantized != &floats) quantized.run(chunk, {first, id - 1});
    const at::Tensor positions = choose_positions(
        window_of(node), floats.network().operand_of(node.input()).stored, each, chunk);
    const auto read = [&](Stream& stream, NodeId input, const Window& window) {
      return by_group(gather_patches(stream.network().operand_of(input), window, positions),
                      groups);
    };
    const at::Tensor inputs = read(quantized, node.input(), window_of(node));
    const at::Tensor errors = read(floats, node.input(), window_of(node)).sub_(inputs).bmm(weights);
    if (node.residual() != kNoNode) {
      errors.add_(read(floats, node.residual(), {})).sub_(read(quantized, node.residual(), {}));
    }
    sums.add(inputs, errors,
             token_weights.defined()
                 ? token_weights.view({-1, 1}).index_select(0, positions % token_weights.numel())
                 : token_weights);
  }
  return std::move(sums).moments();
}

}  // namespace qat
