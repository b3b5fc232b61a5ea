#include "core/ptq/block_learner.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/_fused_adam.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros_like.h>

#include <cmath>
#include <map>
#include <numbers>
#include <numeric>

#include "core/base/random.h"
#include "core/ptq/survey.h"
#include "core/step/range_observers.h"

namespace qat {
namespace {

// Adam's rates, which follow a cosine.
constexpr double kCodeRate = 0.025;   // In steps.
constexpr double kScaleRate = 0.002;  // Of the weights' scales themselves.
constexpr double kBiasRate = 0.002;   // Of the channel's deviation.
constexpr double kRangeRate = 0.01;   // Of the ranges themselves.
constexpr double kWarmup = 0.05;
constexpr double kLeastCost = 0.05;  // Of the median channel's.
// One chunk in so many is kept to judge the result.
constexpr int64_t kChunksForEachChecked = 24;

// A tensor that Adam moves. Its gradients may be off by any positive factor for each element.
class Learned {
 public:
  explicit Learned(at::Tensor start)
      : value_(std::move(start)),
        first_(at::zeros_like(value_)),
        second_(at::zeros_like(value_)),
        steps_(value_.new_zeros({})) {}

  [[nodiscard]] const at::Tensor& value() const { return value_; }

  void update(const at::Tensor& gradient, double rate, Group& group) const {
    const at::Tensor dense = gradient.contiguous().view(value_.sizes());
    group.all_reduce(dense, Reduction::kSum);
    at::_fused_adam_({value_}, {dense}, {first_}, {second_}, {}, {steps_.add_(1)}, rate,
                     /*beta1=*/0.9, /*beta2=*/0.99, /*weight_decay=*/0, /*eps=*/1e-15,
                     /*amsgrad=*/false, /*maximize=*/false);
  }

 private:
  at::Tensor value_;
  at::Tensor first_;
  at::Tensor second_;
  at::Tensor steps_;
};

// It writes the staged weights and the epilogue's terms itself, and the model only in store(). So
// every step runs on whole codes, in the integer kernels, and the gradient passes straight through.
class LayerLearner {
 public:
  LayerLearner(const Stream& stream, const Model& floats, NodeId id, const ChannelProfile& product)
      : layer_(stream.model(), id),
        terms_(stream.workspace().terms_of(stream.model(), id)),
        first_gain_(terms_.gain.clone()),
        first_shift_(terms_.shift.clone()),
        deviation_(product.variance.sqrt().to(first_gain_.options())),
        bias_(at::zeros_like(first_shift_)),
        stretch_(at::zeros_like(first_gain_)) {
    const Model& model = stream.model();
    const std::optional<QuantizerSpec>& spec = model.placement()[id].weights;
    if (!spec || !has_plain_codes(model, id)) return;
    stretches_ = !spec->scheme.power_of_two;
    shares_scale_ = !spec->per_channel;
    staged_ = model.weights_of(stream.workspace().staged_weights(), id)
                  .movedim(1, -1)
                  .view(layer_.weights().sizes());
    lowest_ = lowest_steps(layer_.grids()) - kFarthestFromCode;
    highest_ = highest_steps(layer_.grids()) + kFarthestFromCode;
    const at::Tensor kept = LayerState(floats, id).weights().ne(0) & layer_.factors().ne(0);
    if (!kept.all().item<bool>()) {
      lowest_ = lowest_ * kept;
      highest_ = highest_ * kept;
    }
    positions_.emplace(layer_.positions().clamp_(lowest_, highest_));
  }

  void stage() const {
    if (positions_) staged_.copy_(positions_->value()).round_().mul_(kCodeUnit);
    terms_.gain.copy_(first_gain_ * stretch_.value().exp());
    terms_.shift.copy_(first_shift_.addcmul(bias_.value(), deviation_));
  }

  // Once the layer's backward pass is done.
  void update(const at::Tensor& staged_gradient, double share, bool learns_codes,
              Group& group) const {
    bias_.update(terms_.gradient_sum.clone(), share * kBiasRate, group);
    if (!positions_) return;
    if (stretches_) {
      const at::Tensor gradient = terms_.gradient_moment * terms_.gain;
      stretch_.update(shares_scale_ ? gradient.sum().expand_as(gradient) : gradient,
                      share * kScaleRate, group);
    }
    if (!learns_codes) return;
    positions_->update(staged_gradient, share * kCodeRate, group);
    positions_->value().clamp_(lowest_, highest_);
  }

  void store() const {
    layer_.set_bias(layer_.bias() + (bias_.value() * deviation_).unsqueeze(1));
    if (!positions_) return;
    const at::Tensor stretch = stretch_.value().exp();
    layer_.scales().mul_(shares_scale_ ? stretch[0] : stretch.unsqueeze(1));
    const at::Tensor steps = positions_->value().round();
    layer_.set_positions(
        positions_->value().clamp(steps - kFarthestFromCode, steps + kFarthestFromCode));
  }

 private:
  LayerState layer_;
  ChannelTerms terms_;
  at::Tensor first_gain_;
  at::Tensor first_shift_;
  at::Tensor deviation_;
  Learned bias_;
  Learned stretch_;  // The logarithm of a factor on the weights' scales.
  bool stretches_ = false;
  bool shares_scale_ = false;
  std::optional<Learned> positions_;
  at::Tensor staged_;
  at::Tensor lowest_;
  at::Tensor highest_;
};

// Stretches and shifts the ranges of a block's own quantizers, in the model itself.
class BlockRanges {
 public:
  BlockRanges(const PassContext& context, const Workspace& workspace, NodeRange block)
      : model_(context.model),
        sums_(workspace.range_gradients().sums.zero_()),
        fitter_(model_, context.kernels, 0, RangeObservers::Learned::kLeftOut),
        first_(model_.ranges().clone()),
        changes_(at::zeros_like(first_)) {
    const Placement& placement = model_.placement();
    const at::Tensor moves = at::zeros_like(first_).cpu();
    const at::Tensor bounds = at::zeros_like(moves).fill_(kInfinity);
    for (const NodeId id : block.ids()) {
      const NodePlacement& placed = placement[id];
      for (const int index : {placed.inner, placed.borrows_output ? kNoQuantizer : placed.output}) {
        if (index == kNoQuantizer || placement.quantizers[index].spans_bounds) continue;
        const auto& [name, spec, limit, spans_bounds] = placement.quantizers[index];
        moves[index].copy_(
            at::tensor({1.0F, !spec.scheme.symmetric && limit.below > 0 ? 1.0F : 0.0F}));
        bounds[index].copy_(at::tensor({limit.below, limit.above}));
      }
    }
    moves_ = moves.to(model_.device());
    bounds_ = bounds.to(model_.device());
  }

  void update(double share, Group& group) {
    const at::Tensor& grids = model_.grids();
    const at::Tensor below = sums_.narrow(1, 1, 1);
    const at::Tensor above = sums_.narrow(1, 2, 1);
    const at::Tensor by_stretch =
        sums_.narrow(1, 0, 1) + below * lowest_steps(grids) + above * highest_steps(grids);
    changes_.update(at::cat({by_stretch, below + above}, 1) * moves_, share * kRangeRate, group);
    sums_.zero_();
    const at::Tensor shift = changes_.value().narrow(1, 1, 1) * first_.sum(1, true) / 2;
    const at::Tensor moved =
        (first_ + at::cat({-shift, shift}, 1)) * changes_.value().narrow(1, 0, 1).exp();
    model_.ranges().copy_(moved.clamp_min(0).minimum(bounds_));
    fitter_.fit_grids();
  }

  void undo() {
    model_.ranges().copy_(first_);
    fitter_.fit_grids();
  }

 private:
  const Model& model_;
  at::Tensor sums_;
  RangeObservers fitter_;
  at::Tensor first_;
  Learned changes_;   // For each quantizer, the logarithm of its stretch, and its shift.
  at::Tensor moves_;  // Likewise, 1 where it may change.
  at::Tensor bounds_;
};

// Each of the chunks once, in an order of its own, and then again.
size_t chunk_for(int64_t step, int64_t chunks) {
  Random random(step / chunks);
  int64_t stride = 1 + random.below(chunks);
  while (std::gcd(stride, chunks) > 1) ++stride;
  return (random.below(chunks) + step * stride) % chunks;
}

class BlockLearner {
 public:
  BlockLearner(const PassContext& context, Stream& quantized, const BlockTask& task)
      : context_(context),
        quantized_(quantized),
        task_(task),
        checked_((std::ssize(task.targets) - 1) / kChunksForEachChecked + 1) {
    const ChannelProfile& output = task.profiles[task.block.last].output;
    // A few images show no gradient at all in some channels that matter.
    const at::Tensor cost = output.cost + kLeastCost * output.cost.median();
    importance_ = (cost / (cost * output.variance).mean())
                      .nan_to_num(1, 1)
                      .to(task.targets.front().options());
  }

  [[nodiscard]] double checked_error() {
    const at::Tensor sum = importance_.new_zeros({1});
    for (size_t chunk = task_.targets.size() - checked_; chunk < task_.targets.size(); ++chunk) {
      quantized_.run(chunk, task_.block);
      sum.add_(errors_of(chunk).square_().mul_(importance_).mean());
    }
    context_.group.all_reduce(sum, Reduction::kSum);
    return sum.item<double>() / static_cast<double>(checked_ * context_.group.size());
  }

  // Takes the steps from `first` to before `end`, and keeps them if they lower the checked error.
  // Returns that error.
  double learn(int64_t first, int64_t end, bool learns_codes, double error) {
    const int64_t taught = std::ssize(task_.targets) - checked_;
    if (first == end || taught == 0) return error;
    const Model& model = context_.model;
    const NodeRange block = task_.block;
    std::map<int, LayerLearner> layers;
    for (const NodeId id : block.ids()) {
      if (!model.graph()[id].has_weights()) continue;
      layers.try_emplace(model.slot(id).layer, quantized_, task_.floats, id,
                         task_.profiles[id].product);
    }
    BlockRanges ranges(context_, quantized_.workspace(), block);
    ForwardOptions options = quantized_.options();
    options.trains = options.learns_ranges = options.learns_any_range = true;
    for (int64_t step = first; step < end; ++step) {
      go_on_unless_stopped(context_, "reconstructing blocks");
      const double done =
          (static_cast<double>(step - first) + 0.5) / static_cast<double>(end - first);
      const double share =
          std::min(done / kWarmup, 1.0) * (1 + std::cos(std::numbers::pi * done)) / 2;
      const size_t chunk = chunk_for(step, taught);
      Network& network = quantized_.network();
      network.forward(block, quantized_.chunks()[chunk], options);
      network.backward(block, errors_of(chunk).mul_(importance_),
                       [&](int layer, const at::Tensor& gradient) {
                         layers.at(layer).update(gradient, share, learns_codes, context_.group);
                         layers.at(layer).stage();
                       });
      ranges.update(share, context_.group);
      task_.stepped(step + 1);
    }
    const double learned = checked_error();
    if (learned < error) {
      for (const auto& [position, layer] : layers) layer.store();
    } else {
      ranges.undo();
    }
    quantized_.settle(block);
    return learned < error ? learned : error;
  }

 private:
  [[nodiscard]] at::Tensor errors_of(size_t chunk) {
    return quantized_.network().output_of(task_.block.last) - task_.targets[chunk];
  }

  const PassContext& context_;
  Stream& quantized_;
  const BlockTask& task_;
  int64_t checked_;  // So many of the last chunks judge the result, and teach nothing.
  at::Tensor importance_;
};

}  // namespace

// Codes that swing to and fro can undo what the rest gains, so the last steps leave them alone.
BlockErrors reconstruct_block(const PassContext& context, Stream& quantized,
                              const BlockTask& task) {
  const int64_t steps = context.options.quantization.reconstruction_steps;
  const int64_t with_codes = steps - steps / 4;
  BlockLearner learner(context, quantized, task);
  const double before = learner.checked_error();
  const double between = learner.learn(0, with_codes, /*learns_codes=*/true, before);
  return {before, learner.learn(with_codes, steps, /*learns_codes=*/false, between)};
}

}  // namespace qat
