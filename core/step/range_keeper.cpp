#include "core/step/range_keeper.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/full_like.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros_like.h>

#include "core/step/observers.h"
#include "core/step/quantizer_column.h"

namespace qat {
namespace {

// The only observer that the update kernel serves alone.
constexpr const char* kPlainObserver = "moving_average";

at::Tensor scheme_table(const Model& model) {
  const std::vector<ActivationQuantizer>& quantizers = model.placement().quantizers;
  const at::Tensor table = at::empty({std::ssize(quantizers), sizeof(Scheme)}, at::kByte);
  auto* scheme = static_cast<Scheme*>(table.data_ptr());
  for (const ActivationQuantizer& quantizer : quantizers) *scheme++ = quantizer.spec.scheme;
  return table.to(model.device());
}

double rate_of(const ActivationQuantizer& quantizer, double momentum) {
  if (quantizer.spans_bounds) return 0;
  const QuantizerSpec& spec = quantizer.spec;
  return find_observer(spec.observer).averages && !spec.method().learns_scale ? momentum : 1;
}

// What is rounded, as a matrix with a row for each scale.
at::Tensor weight_rows(const Model& model, NodeId id, const QuantizerSpec& spec) {
  const Node& node = model.graph()[id];
  at::Tensor rows = model.weights_of(model.parameters(), id).flatten(1);
  if (spec.method().tanh_weights) rows = rows.tanh();
  if (model.placement().numerics.folds_norm) rows = rows.mul(model.norm_factors(id).unsqueeze(1));
  return rows.reshape({spec.per_channel ? node.channels : 1, -1});
}

}  // namespace

RangeKeeper::RangeKeeper(const Model& model, const Workspace& workspace, Kernels& kernels,
                         Group& group, const QuantizationOptions& options)
    : model_(model),
      workspace_(workspace),
      kernels_(kernels),
      group_(group),
      percentile_(options.percentile),
      schemes_(scheme_table(model)),
      power_of_two_(
          for_each_quantizer(model, [](const auto& q) { return q.spec.scheme.power_of_two; })
              .gt(0)
              .unsqueeze(1)),
      rates_(for_each_quantizer(model,
                                [&](const auto& q) { return rate_of(q, options.range_momentum); })),
      spans_(at::zeros_like(model.ranges())),
      span_grids_(at::zeros_like(model.grids())),
      counts_(spans_.new_zeros({spans_.size(0), kBins + 1}, at::kLong)),
      calibration_(make_plan(true)),
      training_(make_plan(false)) {
  if (RangeLearner::is_needed(model.placement())) learner_.emplace(model, workspace);
}

RangeKeeper::Plan RangeKeeper::make_plan(bool with_learned) {
  const std::vector<ActivationQuantizer>& quantizers = model_.placement().quantizers;
  std::map<std::string, std::vector<int64_t>> rows;
  Plan plan;
  for (int64_t index = 0; index < std::ssize(quantizers); ++index) {
    const QuantizerSpec& spec = quantizers[index].spec;
    if (quantizers[index].spans_bounds || spec.observer == kPlainObserver ||
        (spec.method().learns_scale && !with_learned)) {
      continue;
    }
    rows[spec.observer].push_back(index);
    if (!find_observer(spec.observer).reads_histogram) continue;
    plan.histograms.resize(quantizers.size());
    plan.histograms[index] = {counts_[index].data_ptr<int64_t>(),
                              static_cast<const ValueRange*>(spans_[index].data_ptr())};
  }
  for (const auto& [observer, indices] : rows) {
    plan.rows[observer] = at::tensor(indices, at::kLong).to(model_.device());
  }
  return plan;
}

void RangeKeeper::fit(const at::Tensor& ranges, const at::Tensor& grids) {
  kernels_.fit_grids(static_cast<const ValueRange*>(ranges.data_ptr()),
                     static_cast<const Scheme*>(schemes_.data_ptr()),
                     static_cast<Grid*>(grids.data_ptr()), static_cast<int>(ranges.size(0)));
}

void RangeKeeper::fit_grids() { fit(model_.ranges(), model_.grids()); }

void RangeKeeper::run_observers(const Plan& plan, const at::Tensor& ranges, const at::Tensor& seen,
                                const at::Tensor& wanted) {
  if (!plan.histograms.empty()) fit(spans_, span_grids_);
  for (const auto& [observer, rows] : plan.rows) {
    const auto own = [&](const at::Tensor& all) { return all.index_select(0, rows); };
    wanted.index_copy_(0, rows,
                       observe(observer, {own(ranges), own(seen), own(counts_), own(spans_),
                                          own(span_grids_), own(power_of_two_), percentile_}));
  }
}

void RangeKeeper::note_calibration_extents(int64_t batch) {
  if (batch == 0) {
    model_.ranges().zero_();
    spans_.zero_();
    counts_.zero_();
  }
  spans_.copy_(spans_.maximum(workspace_.tally().observed));
  const at::Tensor rates = at::full_like(rates_, 1.0F / static_cast<float>(batch + 1));
  kernels_.update_statistics(workspace_.view(), {.range_rates = rates.data_ptr<float>()});
}

// Processors of different models round ATen's results differently, so ranks take their maximum.
void RangeKeeper::finish_calibration() {
  const at::Tensor& ranges = model_.ranges();
  if (!calibration_.histograms.empty()) group_.all_reduce(counts_, Reduction::kSum);
  run_observers(calibration_, spans_, ranges, ranges);
  for (int64_t index = 0; index < ranges.size(0); ++index) {
    const ActivationQuantizer& quantizer = model_.placement().quantizers[index];
    if (!quantizer.spans_bounds) continue;
    ranges[index].copy_(at::tensor({quantizer.bounds.below, quantizer.bounds.above}));
  }
  if (!calibration_.rows.empty()) group_.all_reduce(ranges, Reduction::kMax);
  fit_grids();
  calibrate_weights();
}

void RangeKeeper::calibrate_weights() {
  model_.weight_clips().fill_(1);
  kernels_.fit_weight_scales(workspace_.view(), /*frozen=*/false);
  for (NodeId id = 0; id < model_.graph().size(); ++id) {
    const std::optional<QuantizerSpec>& spec = model_.placement()[id].weights;
    if (!spec || spec->observer != "mse") continue;
    const at::Tensor rows = weight_rows(model_, id, *spec);
    const at::Tensor grids =
        model_.channels_of(model_.weight_grids(), id).slice(0, 0, rows.size(0));
    const at::Tensor power_of_two = rows.new_full({1, 1}, spec->scheme.power_of_two, at::kBool);
    model_.channels_of(model_.weight_clips(), id)
        .copy_(least_error_share(rows, {}, grids, power_of_two).flatten());
  }
  group_.all_reduce(model_.weight_clips(), Reduction::kMax);
  kernels_.fit_weight_scales(workspace_.view(), /*frozen=*/false);
}

void RangeKeeper::clear() {
  if (!training_.histograms.empty()) counts_.zero_();
  if (learner_) workspace_.range_gradients().all.zero_();
}

void RangeKeeper::start_exchanges(std::vector<Group::Pending>& exchanges) {
  if (!training_.histograms.empty()) {
    exchanges.push_back(group_.start_all_reduce(counts_, Reduction::kSum));
  }
  if (!learner_) return;
  learner_->pool_weight_gradients();
  exchanges.push_back(group_.start_all_reduce(workspace_.range_gradients().all, Reduction::kSum));
}

const float* RangeKeeper::choose_ranges(const RangeLearner::Step& step) {
  if (training_.rows.empty() && !learner_) return rates_.const_data_ptr<float>();
  const at::Tensor& wanted = workspace_.tally().observed;
  const at::Tensor seen = wanted.clone();
  run_observers(training_, model_.ranges(), seen, wanted);
  spans_.copy_(at::where(step.accepted, seen, spans_));
  if (learner_) {
    learner_->update(step, wanted);
    group_.all_reduce(model_.weight_clips(), Reduction::kMax);
  }
  group_.all_reduce(workspace_.tally().maxima, Reduction::kMax);
  return rates_.const_data_ptr<float>();
}

NamedTensors RangeKeeper::state() const {
  NamedTensors state = learner_ ? learner_->state() : NamedTensors();
  for (int64_t index = 0; index < std::ssize(training_.histograms); ++index) {
    if (training_.histograms[index].counts == nullptr) continue;
    state["observer.span." + model_.placement().quantizers[index].name] = spans_[index];
  }
  return state;
}

}  // namespace qat
