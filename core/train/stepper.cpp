#include "core/train/stepper.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/zeros_like.h>

#include <algorithm>
#include <utility>

#include "core/dist/activity.h"
#include "core/engine/cuda.h"
#include "core/engine/loss.h"

namespace qat {
namespace {

// cuDNN picks its algorithms and NCCL connects on first use, and a graph can capture neither.
constexpr int64_t kStepsBeforeCapture = 2;

template <class T>
constexpr int64_t kFloatsIn = sizeof(T) / sizeof(float);

struct RawReport {
  Verdict verdict;
  float loss;
  float request;
};

}  // namespace

Stepper::Stepper(const Model& model, Kernels& kernels, Group& group, StepOptions options)
    : model_(model),
      kernels_(kernels),
      group_(group),
      options_(options),
      workspace_(model, options.type, options.normalization, Workspace::Use::kTraining),
      network_(model, workspace_, kernels),
      buckets_(plan_buckets(model)),
      first_moments_(at::zeros_like(model.parameters())),
      second_moments_(
          first_moments_.new_zeros(options.second_moments ? first_moments_.numel() : 0)),
      counters_(first_moments_.new_zeros(kFloatsIn<OptimizerCounters>)),
      learning_rate_(first_moments_.new_zeros(1)),
      verdict_(first_moments_.new_zeros(kFloatsIn<Verdict>)),
      report_(first_moments_.new_zeros(kFloatsIn<RawReport>)),
      uploads_(model.device()) {
  loss_scale().fill_(options.type == ElementType::kFloat16 ? kInitialLossScale : 1);
}

void Stepper::begin_phase(const PhaseRules& rules) {
  TORCH_CHECK(options_.second_moments || rules.optimizer.kind == OptimizerKind::kSgd);
  rules_ = rules;
  release_graph();
}

void Stepper::release_graph() {
  steps_since_release_ = 0;
  replay_ = nullptr;
}

void Stepper::reset_optimizer() {
  first_moments_.zero_();
  second_moments_.zero_();
  counters_[0].zero_();
}

NamedTensors Stepper::optimizer_state() const {
  NamedTensors state = {{"optimizer.steps", counters_[0]}};
  for (const auto& [prefix, moments] : {std::pair("optimizer.first_moment.", first_moments_),
                                        std::pair("optimizer.second_moment.", second_moments_)}) {
    if (moments.numel() == 0) continue;
    for (const auto& [name, view] : model_.name_parameters(moments)) state[prefix + name] = view;
  }
  return state;
}

NamedTensors Stepper::loss_scaling_state() const {
  if (options_.type != ElementType::kFloat16) return {};
  return {{"optimizer.loss_scale", loss_scale()}, {"optimizer.steps_at_this_scale", counters_[2]}};
}

Pass Stepper::make_pass(Mode mode) const {
  Pass pass = {.mode = mode};
  if (options_.training.sync_bn && group_.size() > 1) {
    pass.norm_ranks = group_.size();
    pass.sum_over_ranks = [&group = group_](const at::Tensor& sums) {
      group.all_reduce(sums, Reduction::kSum);
    };
  }
  return pass;
}

void Stepper::clear_tally() { workspace_.tally().all.slice(0, 1).zero_(); }

// Batch norm works as it will in the phase that follows, since that is what the ranges must fit.
int Stepper::calibrate(const StepInput& input, int64_t index, int request) {
  const ModelView& view = workspace_.view();
  Pass pass = make_pass({.live_norm = rules_.mode.live_norm});
  pass.observes = true;
  if (index == 0) model_.ranges().zero_();
  workspace_.tally().request.fill_(request);
  clear_tally();
  kernels_.stage_weights(view, pass.mode);
  for (const at::Tensor& images :
       input.images.to(model_.device()).chunk(options_.training.accumulation)) {
    network_.forward(images, {}, pass);
  }
  group_.all_reduce(workspace_.tally().maxima, Reduction::kMax);
  kernels_.update_statistics(view, {.range_momentum = 1.0F / static_cast<float>(index + 1)});
  kernels_.fit_weight_scales(view, /*frozen=*/false);
  const WaitingForPeers waiting;
  return workspace_.tally().request.item<int>();
}

void Stepper::launch(const StepInput& input, double learning_rate, int request) {
  // On a GPU, a capture or a full queue waits for the device, and so for its collectives.
  std::optional<WaitingForPeers> waiting;
  if (!model_.device().is_cpu()) waiting.emplace();
  const std::vector<at::Tensor>& on_device =
      uploads_.send({input.images, input.labels, input.dropout_keys});
  learning_rate_.fill_(learning_rate);
  workspace_.tally().request.fill_(request);
  if (options_.cuda_graph && steps_since_release_++ == kStepsBeforeCapture) {
    replay_ = cuda::capture([&] { run_step(on_device); });
  }
  if (replay_) {
    replay_();
  } else {
    run_step(on_device);
  }
  reports_.push(report_);
}

std::optional<StepReport> Stepper::take_report() {
  return reports_.size() > 1 || model_.device().is_cpu() ? finish() : std::nullopt;
}

std::optional<StepReport> Stepper::finish() {
  if (reports_.size() == 0) return std::nullopt;
  const WaitingForPeers waiting;
  const at::Tensor values = reports_.pop();
  const auto& raw = *static_cast<const RawReport*>(values.const_data_ptr());
  return StepReport{.loss = raw.loss,
                    .gradient_norm = raw.verdict.gradient_norm,
                    .accepted = raw.verdict.accepted != 0,
                    .diverged = raw.verdict.diverged != 0,
                    .request = static_cast<int>(raw.request)};
}

// Nothing from here on reads a value on the host, so all of it can be captured.
void Stepper::run_step(const std::vector<at::Tensor>& input) {
  const Tally& tally = workspace_.tally();
  const int64_t passes = options_.training.accumulation;
  const int64_t batch_size = input[0].size(0) / passes;
  const double image_weight = 1.0 / static_cast<double>(input[0].size(0) * group_.size());
  Pass pass = make_pass(rules_.mode);
  pass.observes = rules_.live_ranges;
  pass.trains = true;
  pass.statistics_weight = 1.0F / static_cast<float>(passes * group_.size());

  clear_tally();
  kernels_.stage_weights(workspace_.view(), rules_.mode);
  std::vector<Group::Pending> exchanges;
  for (int64_t index = 0; index < passes; ++index) {
    const auto part = [&](size_t i) { return input[i].narrow(0, index * batch_size, batch_size); };
    const Loss loss = cross_entropy(network_.forward(part(0), part(2), pass), part(1),
                                    options_.training.label_smoothing);
    tally.loss.add_(loss.sum, image_weight);
    if (index + 1 == passes) {
      exchanges.push_back(group_.start_all_reduce(tally.maxima, Reduction::kMax));
      exchanges.push_back(group_.start_all_reduce(rules_.mode.live_norm ? tally.sums : tally.loss,
                                                  Reduction::kSum));
    }
    run_backward(loss.gradient.mul_(loss_scale().mul(image_weight)), index, exchanges);
  }
  for (const Group::Pending& wait : exchanges) wait();
  apply_update();
}

void Stepper::run_backward(const at::Tensor& logit_gradient, int64_t pass_index,
                           std::vector<Group::Pending>& exchanges) {
  auto bucket = buckets_.begin();
  std::vector<at::Tensor> staged;
  network_.backward(logit_gradient, [&](int layer, at::Tensor gradient) {
    staged.push_back(std::move(gradient));
    if (layer != bucket->first_layer) return;
    std::vector<const void*> addresses(staged.size());
    std::ranges::transform(staged, addresses.rbegin(),
                           [](const at::Tensor& tensor) { return tensor.const_data_ptr(); });
    kernels_.collect_gradients(workspace_.view(), rules_.mode, layer, addresses, pass_index > 0);
    staged.clear();
    if (pass_index + 1 == options_.training.accumulation) {
      exchanges.push_back(group_.start_all_reduce(gradients().slice(0, bucket->begin, bucket->end),
                                                  Reduction::kSum));
    }
    ++bucket;
  });
}

void Stepper::apply_update() {
  const ModelView& view = workspace_.view();
  const Tally& tally = workspace_.tally();
  const at::Tensor gradient_norm = at::linalg_vector_norm(gradients());
  // Different models of processor sum in different orders, and clipping would pass that on.
  if (options_.training.clip_grad_norm > 0) group_.all_reduce(gradient_norm, Reduction::kMax);
  const at::Tensor checksum = tally.all.sum();
  auto* verdict = static_cast<Verdict*>(verdict_.data_ptr());
  kernels_.update_parameters({.options = rules_.optimizer,
                              .clip_norm = static_cast<float>(options_.training.clip_grad_norm),
                              .scales_loss = options_.type == ElementType::kFloat16,
                              .count = model_.parameters().numel(),
                              .first_weight = 2 * model_.channel_count(),
                              .parameters = model_.parameters().data_ptr<float>(),
                              .gradients = gradients().data_ptr<float>(),
                              .first_moments = first_moments_.data_ptr<float>(),
                              .second_moments = second_moments_.data_ptr<float>(),
                              .learning_rate = learning_rate_.data_ptr<float>(),
                              .gradient_norm = gradient_norm.data_ptr<float>(),
                              .forward_checksum = checksum.data_ptr<float>(),
                              .counters = static_cast<OptimizerCounters*>(counters_.data_ptr()),
                              .verdict = verdict});
  kernels_.update_statistics(
      view, {.norms = rules_.mode.live_norm,
             .range_momentum = rules_.live_ranges ? static_cast<float>(options_.range_momentum) : 0,
             .verdict = verdict});
  if (rules_.mode.quantize) kernels_.fit_weight_scales(view, !rules_.live_ranges);
  at::cat_out(report_, {verdict_, tally.loss, tally.request});
}

}  // namespace qat
