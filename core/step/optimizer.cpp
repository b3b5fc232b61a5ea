#include "core/step/optimizer.h"

#include <ATen/ops/linalg_vector_norm.h>

#include <utility>

namespace qat {

Optimizer::Optimizer(const Model& model, const Workspace& workspace, Kernels& kernels, Group& group,
                     const StepOptions& options)
    : model_(model),
      workspace_(workspace),
      kernels_(kernels),
      group_(group),
      clip_norm_(static_cast<float>(options.clip_grad_norm)),
      scales_loss_(options.type == ElementType::kFloat16),
      first_moments_(model.parameters().new_zeros(model.parameters().numel())),
      second_moments_(
          first_moments_.new_zeros(options.second_moments ? first_moments_.numel() : 0)),
      counters_(first_moments_.new_zeros(sizeof(OptimizerCounters) / sizeof(float))),
      learning_rate_(first_moments_.new_zeros(1)),
      verdict_(first_moments_.new_zeros(sizeof(Verdict) / sizeof(float))) {
  loss_scale().fill_(scales_loss_ ? kInitialLossScale : 1);
  if (!options.keeps_zeros) return;
  pruned_ = model.parameters().eq(0).to(at::kByte);
  pruned_.slice(0, 0, model.first_weight()).zero_();
}

void Optimizer::reset() {
  first_moments_.zero_();
  second_moments_.zero_();
  counters_[0].zero_();
}

void Optimizer::update(const OptimizerOptions& options) {
  TORCH_CHECK(second_moments_.numel() > 0 || options.kind == OptimizerKind::kSgd);
  const at::Tensor& gradients = workspace_.gradients();
  // Without a gradient, no optimizer moves a zero.
  if (pruned_.defined()) gradients.masked_fill_(pruned_.view(at::kBool), 0);
  const at::Tensor gradient_norm = at::linalg_vector_norm(gradients);
  // Different models of processor sum in different orders, and clipping would pass that on.
  if (clip_norm_ > 0) group_.all_reduce(gradient_norm, Reduction::kMax);
  const at::Tensor checksum = workspace_.tally().all.sum();
  kernels_.update_parameters({.options = options,
                              .clip_norm = clip_norm_,
                              .scales_loss = scales_loss_,
                              .count = model_.parameters().numel(),
                              .first_weight = model_.first_weight(),
                              .parameters = model_.parameters().data_ptr<float>(),
                              .gradients = gradients.data_ptr<float>(),
                              .first_moments = first_moments_.data_ptr<float>(),
                              .second_moments = second_moments_.data_ptr<float>(),
                              .learning_rate = learning_rate_.data_ptr<float>(),
                              .gradient_norm = gradient_norm.data_ptr<float>(),
                              .forward_checksum = checksum.data_ptr<float>(),
                              .counters = static_cast<OptimizerCounters*>(counters_.data_ptr()),
                              .verdict = static_cast<Verdict*>(verdict_.data_ptr())});
}

NamedTensors Optimizer::state() const {
  NamedTensors state = {{"optimizer.steps", counters_[0]}};
  for (const auto& [prefix, moments] : {std::pair("optimizer.first_moment.", first_moments_),
                                        std::pair("optimizer.second_moment.", second_moments_)}) {
    if (moments.numel() > 0) state.merge(with_prefix(prefix, model_.name_parameters(moments)));
  }
  if (pruned_.defined())
    state.merge(with_prefix("optimizer.pruned.", model_.name_parameters(pruned_)));
  return state;
}

NamedTensors Optimizer::loss_scaling_state() const {
  if (!scales_loss_) return {};
  return {{"optimizer.loss_scale", loss_scale()}, {"optimizer.steps_at_this_scale", counters_[2]}};
}

}  // namespace qat
