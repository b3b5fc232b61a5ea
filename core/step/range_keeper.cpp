#include "core/step/range_keeper.h"

#include <ATen/ops/where.h>

#include "core/step/quantizer_column.h"

namespace qat {
namespace {

double rate_of(const ActivationQuantizer& quantizer, double momentum) {
  if (quantizer.spans_bounds) return 0;
  const QuantizerSpec& spec = quantizer.spec;
  return find_observer(spec.observer).averages && !spec.method().learns_scale ? momentum : 1;
}

}  // namespace

RangeKeeper::RangeKeeper(const Model& model, const Workspace& workspace, Kernels& kernels,
                         Group& group, const QuantizationOptions& options)
    : model_(model),
      workspace_(workspace),
      group_(group),
      observers_(model, kernels, options.percentile, RangeObservers::Learned::kLeftOut),
      rates_(for_each_quantizer(model,
                                [&](const auto& q) { return rate_of(q, options.range_momentum); })),
      pinned_rates_(rates_.mul(
          for_each_quantizer(model, [](const auto& q) { return q.spec.method().learns_scale; }))) {
  if (RangeLearner::is_needed(model.placement())) learner_.emplace(model, workspace);
}

void RangeKeeper::clear() {
  if (!histograms().empty()) observers_.counts().zero_();
  if (learner_) workspace_.range_gradients().all.zero_();
}

void RangeKeeper::start_exchanges(std::vector<Group::Pending>& exchanges) {
  if (!histograms().empty()) {
    exchanges.push_back(group_.start_all_reduce(observers_.counts(), Reduction::kSum));
  }
  if (!learner_) return;
  learner_->pool_weight_gradients();
  exchanges.push_back(group_.start_all_reduce(workspace_.range_gradients().all, Reduction::kSum));
}

const float* RangeKeeper::choose_ranges(const RangeLearner::Step& step, Pins pins) {
  const float* rates = (pins.activations ? pinned_rates_ : rates_).const_data_ptr<float>();
  if (!learner_ && (pins.activations || !observers_.has_work())) return rates;
  const at::Tensor& wanted = workspace_.tally().observed;
  const at::Tensor seen = wanted.clone();
  if (!pins.activations) observers_.run(model_.ranges(), seen, wanted);
  const at::Tensor& spans = model_.histogram_spans();
  spans.copy_(at::where(step.accepted, seen, spans));
  if (learner_) {
    learner_->update(step, wanted);
    group_.all_reduce(model_.weight_clips(), Reduction::kMax);
  }
  group_.all_reduce(workspace_.tally().maxima, Reduction::kMax);
  return rates;
}

NamedTensors RangeKeeper::state() const {
  NamedTensors state = learner_ ? learner_->state() : NamedTensors();
  for (int64_t index = 0; index < std::ssize(histograms()); ++index) {
    if (histograms()[index].counts == nullptr) continue;
    state["observer.span." + model_.placement().quantizers[index].name] =
        model_.histogram_spans()[index];
  }
  return state;
}

}  // namespace qat
