#include "core/ptq/compensate_rounding.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/cholesky_solve.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/linalg_cholesky_ex.h>

#include <array>
#include <cmath>

#include "core/launch/activity.h"

namespace qat {
namespace {

constexpr int64_t kInputsAtOnce = 64;
// The share by which each input's own power is raised, even with endless samples.
constexpr double kLeastDamping = 0.01;
constexpr double kDampingOfMean = 0.1;  // Of the mean power, which a silent input then has.
// A channel whose batch norm factor is below this share of the largest cannot take on errors.
constexpr double kSilent = 1e-4;

// Shares of the weights' extent are first tried in such steps, with rounding to the nearest code.
constexpr double kShareRatio = 0.9;
constexpr int kSharesOfChannel = 14;
constexpr int kSharesOfLayer = 40;
// Compensation hides rounding better than clipping, so grids around the best are tried again with
// it. The fewer weights a channel has, the luckier the best of many grids, and the cheaper a try.
constexpr double kLeastStretch = 0.8;
constexpr double kMostStretch = 1.45;
constexpr int64_t kFewestStretches = 4;
constexpr int64_t kMostStretches = 64;
constexpr int64_t kInputsOfAllTries = 8192;
constexpr int kMostBitsWorthStretching = 6;

// What the Cholesky factor of the inputs' covariance says. All has a first axis of groups.
struct Feedback {
  at::Tensor order;   // The inputs from the strongest down, as in the next two.
  at::Tensor shares;  // For each input, how much of every earlier one's rounding error it takes on.
  at::Tensor costs;   // 1 x inputs: of the error that it is then left with.
  at::Tensor change;  // outputs x inputs: the least-squares change of the real weights.
};

std::optional<Feedback> feedback_of(const LayerMoments& moments) {
  const at::Tensor weakest_first = moments.inputs.diagonal(0, 1, 2).sum(0).argsort(/*stable=*/true);
  const at::Tensor inputs =
      moments.inputs.index_select(1, weakest_first).index_select(2, weakest_first);
  // Few samples make inputs look more alike than they are.
  const double damping =
      kLeastDamping + static_cast<double>(inputs.size(1)) / static_cast<double>(moments.samples);
  const at::Tensor powers = inputs.diagonal(0, 1, 2).clamp_min_(0);
  powers.add_((powers + kDampingOfMean * powers.mean(1, true)) * damping + kMinScale);
  const auto [factor, failures] = at::linalg_cholesky_ex(inputs);
  if (failures.any().item<bool>()) return std::nullopt;
  const at::Tensor diagonal = factor.diagonal(0, 1, 2).unsqueeze(1);
  const at::Tensor change =
      at::cholesky_solve(moments.errors.index_select(1, weakest_first), factor);
  return Feedback{
      weakest_first.flip(0), (factor / diagonal).transpose(1, 2).flip({1, 2}).contiguous(),
      diagonal.square().flip(2), change.index_select(1, weakest_first.argsort()).transpose(1, 2)};
}

// Chooses among a layer's grids, for weights that are rows on the CPU.
class GridSearch {
 public:
  // `least` are the smallest scales, and `importance` weighs the rows of one grid.
  GridSearch(const QuantizerSpec& spec, const at::Tensor& weights, const at::Tensor& least,
             at::Tensor importance)
      : spec_(spec),
        limits_(
            at::cat({weights.amin(1, true).neg(), weights.amax(1, true), least}, 1).clamp_min_(0)),
        importance_(std::move(importance)) {
    if (!spec.per_channel) limits_ = limits_.amax(0, true).expand_as(limits_).contiguous();
  }

  // `shares` is a column.
  [[nodiscard]] at::Tensor grids_for(const at::Tensor& shares) const {
    at::Tensor grids = at::empty({limits_.size(0), 4}, at::kFloat);
    const auto limits = limits_.accessor<float, 2>();
    for (int64_t c = 0; c < grids.size(0); ++c) {
      const float share = shares.const_data_ptr<float>()[c];
      static_cast<Grid*>(grids.data_ptr())[c] =
          with_least_scale(fit_grid({share * limits[c][0], share * limits[c][1]}, spec_.scheme),
                           limits[c][2], spec_.scheme);
    }
    return grids;
  }

  // For each row the column with the least error, which is the same for rows that share a grid.
  [[nodiscard]] at::Tensor best_of(const at::Tensor& errors) const {
    if (spec_.per_channel) return errors.argmin(1, true);
    return (errors * importance_).sum(0).argmin().expand({errors.size(0), 1});
  }

  // `powers` are those of the inputs that each row reads.
  [[nodiscard]] at::Tensor best_share(const at::Tensor& weights, const at::Tensor& powers) const {
    const bool is_fine = spec_.bits > kMostBitsWorthStretching;
    const int count = spec_.per_channel ? (is_fine ? 3 : kSharesOfChannel) : kSharesOfLayer;
    std::vector<at::Tensor> errors;
    for (int index = 0; index < count; ++index) {
      const at::Tensor grids =
          grids_for(weights.new_full({weights.size(0), 1}, std::pow(kShareRatio, index)));
      const at::Tensor scales = grids.narrow(1, 0, 1);
      const at::Tensor squares = (weights / scales)
                                     .round_()
                                     .clamp_(lowest_steps(grids), highest_steps(grids))
                                     .mul_(scales)
                                     .sub_(weights)
                                     .square_();
      errors.push_back(
          squares.unflatten(0, {powers.size(0), -1}).bmm(powers.unsqueeze(2)).flatten(0, 1));
    }
    return (best_of(at::cat(errors, 1)).to(at::kFloat) * std::log(kShareRatio)).exp().contiguous();
  }

 private:
  const QuantizerSpec& spec_;
  at::Tensor limits_;  // A row for each channel: its ValueRange, and its least scale.
  at::Tensor importance_;
};

struct Rounded {
  at::Tensor steps;   // outputs x inputs
  at::Tensor errors;  // A column: the mean square that they add to each output, before its gain.
};

Rounded round_in_turn(const at::Tensor& weights, const at::Tensor& grids, const at::Tensor& kept,
                      const Feedback& feedback) {
  const at::Tensor& shares = feedback.shares;
  const auto turned = [&](const at::Tensor& rows) {
    return rows.unflatten(0, {shares.size(0), -1}).transpose(1, 2);
  };
  const auto in_order = [&](const at::Tensor& rows) {
    return turned(rows).contiguous().index_select(1, feedback.order);
  };
  const at::Tensor scales = grids.narrow(1, 0, 1);
  const at::Tensor lowest = turned(lowest_steps(grids));
  const at::Tensor highest = turned(highest_steps(grids));
  const at::Tensor mask = kept.defined() ? in_order(kept) : kept;
  // Once an input has had its turn, `errors` no longer holds its position, but the error.
  const at::Tensor errors = in_order(weights / scales);
  const at::Tensor wanted = errors.clone();
  const at::Tensor steps = errors.new_empty(errors.sizes());
  for (int64_t first = 0; first < steps.size(1); first += kInputsAtOnce) {
    const int64_t end = std::min(first + kInputsAtOnce, steps.size(1));
    wanted.slice(1, first, end)
        .baddbmm_(shares.slice(1, first, end).slice(2, 0, first), errors.slice(1, 0, first));
    for (int64_t input = first; input < end; ++input) {
      const auto own = [&](const at::Tensor& all) { return all.narrow(1, input, 1); };
      own(wanted).baddbmm_(own(shares).slice(2, first, input), errors.slice(1, first, input));
      own(steps).copy_(own(wanted)).round_().clamp_(lowest, highest);
      if (mask.defined()) own(steps).mul_(own(mask));
      own(errors).sub_(own(steps));
    }
  }
  return {steps.index_select(1, feedback.order.argsort()).transpose(1, 2).flatten(0, 1),
          feedback.costs.bmm(wanted.sub_(steps).square_()).view({-1, 1}) * scales.square()};
}

at::Tensor least_scales(const Model& model, NodeId id, const LayerState& floats) {
  const int bits = model.placement().bias_bits(model.graph(), id);
  const at::Tensor biases = floats.bias().abs();
  if (bits == 0) return biases.zero_().cpu();
  const at::Tensor input_scale =
      model.grids()[model.placement()[model.graph()[id].input()].output][0];
  return (biases * kBiasRoom / (input_scale * bias_limit(bits))).cpu();
}

}  // namespace

bool can_compensate(const Model& model, NodeId id) {
  return has_plain_codes(model, id) && model.graph().fan_in(id) <= kMostCompensatedInputs;
}

void compensate_rounding(const Model& model, const Model& floats, NodeId id, LayerMoments moments,
                         bool centred) {
  report_activity("compensating the weights' rounding");
  const std::optional<QuantizerSpec>& spec = model.placement()[id].weights;
  if (!centred) {
    const at::Tensor column = moments.input_mean.transpose(1, 2);
    moments.inputs = moments.inputs.baddbmm(column, moments.input_mean);
    moments.errors = moments.errors.baddbmm(column, moments.error_mean);
  }
  const std::optional<Feedback> feedback = feedback_of(moments);
  if (!spec || !feedback) return;

  const LayerState start(floats, id);
  const at::Tensor gain = start.gain().cpu();
  const at::Tensor factors = start.factors().abs().cpu();
  const at::Tensor change =
      (feedback->change.flatten(0, 1) / gain).where(factors > kSilent * factors.max(), 0);
  at::Tensor kept = start.weights().ne(0).cpu();
  const at::Tensor weights = ((start.weights() * start.fold()).cpu() + change).mul_(kept);
  kept = kept.all().item<bool>() ? at::Tensor() : kept.to(at::kFloat);

  const GridSearch search(*spec, weights, least_scales(model, id, start), gain.square());
  const at::Tensor share = search.best_share(weights, moments.inputs.diagonal(0, 1, 2));
  at::Tensor best_grids = search.grids_for(share);
  Rounded best = round_in_turn(weights, best_grids, kept, *feedback);
  const bool stretches = !spec->per_channel || spec->bits <= kMostBitsWorthStretching;
  const int64_t tries =
      stretches ? std::clamp(kInputsOfAllTries / weights.size(1), kFewestStretches, kMostStretches)
                : 0;
  for (int64_t index = 0; index < tries; ++index) {
    report_activity("compensating the weights' rounding");
    const double position = (static_cast<double>(index) + 0.5) / static_cast<double>(tries);
    const at::Tensor grids =
        search.grids_for(share * kLeastStretch * std::pow(kMostStretch / kLeastStretch, position));
    const Rounded own = round_in_turn(weights, grids, kept, *feedback);
    const at::Tensor wins = search.best_of(at::cat({best.errors, own.errors}, 1)) == 1;
    best = {own.steps.where(wins, best.steps), own.errors.where(wins, best.errors)};
    best_grids = grids.where(wins, best_grids);
  }
  const LayerState layer(model, id);
  layer.grids().copy_(best_grids);
  layer.set_positions(best.steps.to(model.device()));
}

void correct_biases(const Model& model, const Model& floats, NodeId id,
                    const LayerMoments& moments) {
  const LayerState start(floats, id);
  const LayerState layer(model, id);
  const at::Tensor lost =
      start.weights() * start.factors() - layer.steps() * (layer.scales() * layer.gain());
  const at::Tensor means = moments.input_mean.to(model.device()).transpose(1, 2);
  const at::Tensor shift = moments.error_mean.view({-1, 1}).to(model.device()) +
                           lost.unflatten(0, {means.size(0), -1}).bmm(means).flatten(0, 1);
  layer.set_bias(start.bias() + shift.nan_to_num(0, 0, 0));
}

}  // namespace qat
