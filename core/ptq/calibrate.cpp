#include <ATen/ops/tensor.h>

#include "core/launch/activity.h"
#include "core/ptq/survey.h"
#include "core/step/observers.h"
#include "core/step/range_observers.h"

namespace qat::passes {
namespace {

// Leaves the mean of the batches' extremes in the ranges, and the widest in the histograms' spans.
// Returns the number of images.
int64_t measure_extremes(const PassContext& context, Survey& survey) {
  const at::Tensor& ranges = context.model.ranges().zero_();
  const at::Tensor& spans = context.model.histogram_spans().zero_();
  const Workspace& workspace = survey.workspace();
  return survey.run("calibrating", [&](int64_t batches) {
    spans.copy_(spans.maximum(workspace.tally().observed));
    const at::Tensor rates = ranges.new_full({ranges.size(0)}, 1.0F / static_cast<float>(batches));
    context.kernels.update_statistics(workspace.view(), {.range_rates = rates.data_ptr<float>()});
  });
}

void fit_activations(const PassContext& context, RangeObservers& observers) {
  const Model& model = context.model;
  const at::Tensor& ranges = model.ranges();
  observers.run(model.histogram_spans(), ranges, ranges);
  for (int64_t index = 0; index < ranges.size(0); ++index) {
    const ActivationQuantizer& quantizer = model.placement().quantizers[index];
    if (!quantizer.spans_bounds) continue;
    ranges[index].copy_(at::tensor({quantizer.bounds.below, quantizer.bounds.above}));
  }
  // Processors of different models round ATen's results differently.
  if (observers.has_work()) context.group.all_reduce(ranges, Reduction::kMax);
  observers.fit_grids();
}

// What is rounded, as a matrix with a row for each scale.
at::Tensor weight_rows(const Model& model, NodeId id, const QuantizerSpec& spec) {
  at::Tensor rows = model.weights_of(model.parameters(), id).flatten(1);
  if (spec.method().tanh_weights) rows = rows.tanh();
  if (model.placement().numerics.folds_norm) rows = rows.mul(model.norm_factors(id).unsqueeze(1));
  return rows.reshape({spec.per_channel ? rows.size(0) : 1, -1});
}

void clip_weights(const PassContext& context) {
  const Model& model = context.model;
  for (NodeId id = 0; id < model.graph().size(); ++id) {
    const std::optional<QuantizerSpec>& spec = model.placement()[id].weights;
    if (!spec || spec->observer != "mse") continue;
    const at::Tensor rows = weight_rows(model, id, *spec);
    const at::Tensor grids = model.channels_of(model.weight_grids(), id).slice(0, 0, rows.size(0));
    const at::Tensor power_of_two = rows.new_full({1, 1}, spec->scheme.power_of_two, at::kBool);
    model.channels_of(model.weight_clips(), id)
        .copy_(least_error_share(rows, {}, grids, power_of_two).flatten());
  }
  context.group.all_reduce(model.weight_clips(), Reduction::kMax);
  fit_weight_scales(context, /*frozen=*/false);
}

// Returns a line for the log.
std::string calibrate_activations(const PassContext& context) {
  RangeObservers observers(context.model, context.kernels, context.options.quantization.percentile,
                           RangeObservers::Learned::kObserved);
  Survey survey(context, {.batch_statistics = context.batch_statistics});
  survey.options().observes = true;
  const int64_t images = measure_extremes(context, survey);
  // A histogram's span must be known before it counts, so the batches go through again.
  if (!observers.histograms().empty()) {
    survey.options().histograms = observers.histograms();
    survey.run("calibrating");
    context.group.all_reduce(observers.counts(), Reduction::kSum);
  }
  report_activity("fitting the ranges");
  fit_activations(context, observers);
  fit_weight_scales(context, /*frozen=*/false);
  return fmt::format("calibrated {} quantizers on {} images{}", context.model.grids().size(0),
                     images, context.batch_statistics ? ", for live batch norm" : "");
}

}  // namespace

void calibrate(const PassContext& context) {
  context.model.weight_clips().fill_(1);
  context.say(calibrate_activations(context));
  clip_weights(context);
}

void recalibrate(const PassContext& context) { context.say(calibrate_activations(context)); }

}  // namespace qat::passes
