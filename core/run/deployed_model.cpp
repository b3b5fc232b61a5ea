#include "core/run/deployed_model.h"

#include <algorithm>

#include "core/ptq/survey.h"
#include "core/run/storage/checkpoint.h"

namespace qat {
namespace {

void copy_float_state(const Model& from, const Model& to) {
  to.parameters().copy_(from.parameters());
  to.running_statistics().copy_(from.running_statistics());
  to.output_scales().copy_(from.output_scales());
}

}  // namespace

DeployedModel::DeployedModel(const Model& trained, const TrainingOptions& options, Kernels& kernels)
    : trained_(trained), options_(options), kernels_(kernels) {
  if (options.weight_average > 0)
    average_.emplace(trained.graph(), trained.placement(), trained.device());
  if (average_ || options.reestimate_bn_batches > 0) {
    copy_.emplace(trained.graph(), trained.placement(), trained.device());
  }
}

void DeployedModel::note_step(int64_t steps) {
  if (!average_) return;
  // The average is short at first, or it would stay near its start for thousands of steps.
  const double rate = std::max(1 - options_.weight_average, 9.0 / static_cast<double>(steps + 9));
  // Unlike lerp, these give the same bits on every processor.
  const auto move = [&](const at::Tensor& mean, const at::Tensor& value) {
    mean.add_(value.sub(mean).mul_(rate));
  };
  move(average_->parameters(), trained_.parameters());
  move(average_->running_statistics(), trained_.running_statistics());
}

void DeployedModel::restart_average() {
  if (average_) copy_float_state(trained_, *average_);
}

void DeployedModel::adopt_average() {
  if (average_) copy_float_state(*average_, trained_);
}

void DeployedModel::fit_weight_scales(const Model& copy, const PhaseRules& rules) {
  if (!rules.mode.quantize) return;
  const Workspace workspace(copy, ElementType::kFloat32, {}, Workspace::Use::kInference);
  kernels_.fit_weight_scales(workspace.view(), rules.keeps_weight_grids());
}

const Model& DeployedModel::refresh(const PhaseRules& rules,
                                    const std::function<PassContext(const Model&)>& context_for) {
  if (!copy_) return trained_;
  const Model& copy = *copy_;
  copy.copy_state(trained_);
  if (average_) copy_float_state(*average_, copy);
  fit_weight_scales(copy, rules);
  // Once batch norm is frozen, the weights have learned to rely on its statistics as they are.
  if (options_.reestimate_bn_batches > 0 && rules.mode.batch_statistics) {
    reestimate_norms(context_for(copy), rules.mode.quantize);
    fit_weight_scales(copy, rules);
  }
  return copy;
}

NamedTensors DeployedModel::average_state() const {
  return average_ ? with_prefix("average.", average_->float_state()) : NamedTensors();
}

NamedTensors DeployedModel::copy_state() const {
  return copy_ ? as_deployed(*copy_) : NamedTensors();
}

}  // namespace qat
