#include "core/step/quantizer_control.h"

#include <algorithm>
#include <cstddef>

namespace qat {
namespace {

std::set<int64_t> start_steps_of(const Placement& placement) {
  std::set<int64_t> steps;
  for (const ActivationQuantizer& quantizer : placement.quantizers) {
    steps.insert(quantizer.spec.start_step);
  }
  for (const NodePlacement& placed : placement.nodes) {
    if (placed.weights) steps.insert(placed.weights->start_step);
  }
  return steps;
}

}  // namespace

QuantizerControl::QuantizerControl(const Model& model, const Workspace& workspace, Kernels& kernels,
                                   Group& group, const QuantizationOptions& options)
    : view_(workspace.view()),
      kernels_(kernels),
      ranges_(model, workspace, kernels, group, options),
      oscillations_(model, workspace, kernels, options),
      start_steps_(start_steps_of(model.placement())),
      range_lr_(options.range_lr),
      current_range_lr_(model.parameters().new_zeros(1)) {}

void QuantizerControl::seek(int64_t step, int64_t steps) {
  step_ = step;
  steps_ = std::max<int64_t>(steps, 1);
}

int32_t QuantizerControl::advance(double share_of_lr) {
  oscillations_.anneal(static_cast<double>(step_) / static_cast<double>(steps_));
  if (ranges_.learns()) current_range_lr_.fill_(range_lr_ * share_of_lr);
  return static_cast<int32_t>(std::min<int64_t>(step_++, kAfterAllStarts));
}

void QuantizerControl::update(const PhaseRules& rules, const at::Tensor& verdict) {
  const auto* on_device = static_cast<const Verdict*>(verdict.data_ptr());
  StatisticsUpdate update = {.norms = rules.mode.batch_statistics, .verdict = on_device};
  if (rules.updates_ranges) {
    update.range_rates = ranges_.choose_ranges(
        {.learning_rate = current_range_lr_,
         .accepted = verdict[offsetof(Verdict, accepted) / sizeof(float)].gt(0),
         .gradient_factor = verdict[offsetof(Verdict, gradient_factor) / sizeof(float)],
         .weight_decay = rules.optimizer.weight_decay,
         .number = rules.mode.step},
        rules.pins);
  }
  kernels_.update_statistics(view_, update);
  if (!rules.mode.quantize) return;
  if (rules.updates_ranges) ranges_.fit_grids();
  kernels_.fit_weight_scales(view_, rules.keeps_weight_grids());
  oscillations_.freeze(rules.mode, on_device);
}

NamedTensors QuantizerControl::state() const {
  NamedTensors state = ranges_.state();
  state.merge(oscillations_.state());
  return state;
}

}  // namespace qat
