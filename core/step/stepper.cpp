#include "core/step/stepper.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/zeros_like.h>

#include <algorithm>
#include <cstddef>
#include <utility>

#include "core/launch/activity.h"
#include "core/engine/cuda.h"
#include "core/ptq/balanced_rounding.h"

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

std::set<int64_t> start_steps_of(const Placement& placement) {
  std::set<int64_t> steps;
  for (const ActivationQuantizer& quantizer : placement.quantizers)
    steps.insert(quantizer.spec.start_step);
  for (const NodePlacement& placed : placement.nodes) {
    if (placed.weights) steps.insert(placed.weights->start_step);
  }
  return steps;
}

}  // namespace

Stepper::Stepper(const Model& model, Kernels& kernels, Group& group, StepOptions options)
    : model_(model),
      kernels_(kernels),
      group_(group),
      options_(std::move(options)),
      workspace_(model, options_.type, options_.normalization, Workspace::Use::kTraining),
      network_(model, workspace_, kernels),
      buckets_(plan_buckets(model)),
      ranges_(model, workspace_, kernels, group, options_.quantization),
      oscillations_(model, workspace_, kernels, options_.quantization),
      start_steps_(start_steps_of(model.placement())),
      first_moments_(at::zeros_like(model.parameters())),
      second_moments_(
          first_moments_.new_zeros(options_.second_moments ? first_moments_.numel() : 0)),
      counters_(first_moments_.new_zeros(kFloatsIn<OptimizerCounters>)),
      learning_rate_(first_moments_.new_zeros(1)),
      range_learning_rate_(first_moments_.new_zeros(1)),
      verdict_(first_moments_.new_zeros(kFloatsIn<Verdict>)),
      report_(first_moments_.new_zeros(kFloatsIn<RawReport>)),
      uploads_(model.device()) {
  loss_scale().fill_(options_.type == ElementType::kFloat16 ? kInitialLossScale : 1);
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
  state.merge(ranges_.state());
  state.merge(oscillations_.state());
  return state;
}

NamedTensors Stepper::loss_scaling_state() const {
  if (options_.type != ElementType::kFloat16) return {};
  return {{"optimizer.loss_scale", loss_scale()}, {"optimizer.steps_at_this_scale", counters_[2]}};
}

ForwardOptions Stepper::make_pass(Mode mode) const {
  ForwardOptions pass = {.mode = mode, .synchronizes_norm = options_.training.sync_bn, .profile = profile_};
  if (pass.synchronizes_norm && group_.size() > 1) {
    pass.norm_ranks = group_.size();
    pass.sum_over_ranks = [&group = group_](const at::Tensor& sums) {
      group.all_reduce(sums, Reduction::kSum);
    };
  }
  return pass;
}

int Stepper::survey(Network& network, const Tally& tally, const ForwardOptions& pass, const StepInput& batch,
                    int request) {
  tally.maxima.zero_();
  tally.request.fill_(request);
  for (const at::Tensor& images :
       batch.images.to(model_.device()).chunk(options_.training.accumulation)) {
    network.forward(images, {}, pass);
  }
  group_.all_reduce(tally.maxima, Reduction::kMax);
  const WaitingForPeers waiting;
  return tally.request.item<int>();
}

// Batch norm works as it will in the phase that follows, since that is what the ranges must fit.
void Stepper::calibrate(const Batches& batches) {
  ForwardOptions pass = make_pass({.batch_statistics = rules_.mode.batch_statistics});
  pass.observes = true;
  kernels_.stage_weights(workspace_.view(), pass.mode);
  int64_t index = 0;
  batches([&](const StepInput& batch, int request) {
    request = survey(network_, workspace_.tally(), pass, batch, request);
    ranges_.note_calibration_extents(index++);
    return request;
  });
  pass.histograms = ranges_.calibration_histograms();
  if (!pass.histograms.empty()) {
    batches([&](const StepInput& batch, int request) {
      return survey(network_, workspace_.tally(), pass, batch, request);
    });
  }
  report_activity("fitting the ranges");
  ranges_.finish_calibration();
  if (options_.quantization.balance_rounding) {
    balance_rounding(model_);
    // Processors of different models may break a near tie differently.
    group_.all_reduce(model_.parameters(), Reduction::kMax);
  }
  oscillations_.start();
}

void Stepper::calibrate(const StepInput& batch) {
  calibrate([&](const BatchVisit& visit) { visit(batch, 0); });
}

void Stepper::reestimate_norms(const Model& copy, const Batches& batches) {
  const Workspace workspace(copy, options_.type, options_.normalization,
                            Workspace::Use::kInference);
  const Tally& tally = workspace.tally();
  Network network(copy, workspace, kernels_);
  ForwardOptions pass = make_pass({.quantize = rules_.mode.quantize, .batch_statistics = true, .step = kNever - 1});
  pass.statistics_weight = 1;
  kernels_.stage_weights(workspace.view(), pass.mode);
  int64_t passes = 0;
  batches([&](const StepInput& batch, int request) {
    passes += options_.training.accumulation * group_.size();
    return survey(network, tally, pass, batch, request);
  });
  group_.all_reduce(tally.sums, Reduction::kSum);
  copy.running_statistics().copy_(tally.statistics.div(passes));
}

void Stepper::seek(int64_t quantized_step, int64_t quantized_steps) {
  quantized_step_ = quantized_step;
  quantized_steps_ = std::max<int64_t>(quantized_steps, 1);
}

void Stepper::learn_from(Teacher& teacher) {
  teacher.stage();
  teacher_ = &teacher;
  release_graph();
}

void Stepper::profile_with(StepProfile* profile) {
  profile_ = profile;
  release_graph();
}

void Stepper::launch(const StepInput& input, double learning_rate, int request) {
  // On a GPU, a capture or a full queue waits for the device, and so for its collectives.
  std::optional<WaitingForPeers> waiting;
  if (!model_.device().is_cpu()) waiting.emplace();
  std::optional<StepProfile::Scope> uploading(std::in_place, profile_, StepPart::kData);
  const std::vector<at::Tensor>& on_device =
      uploads_.send({input.images, input.labels, input.dropout_keys});
  uploading.reset();
  learning_rate_.fill_(learning_rate);
  workspace_.tally().request.fill_(request);
  if (rules_.mode.quantize) {
    if (start_steps_.contains(quantized_step_)) release_graph();
    rules_.mode.step = static_cast<int32_t>(std::min<int64_t>(quantized_step_, kNever - 1));
    oscillations_.anneal(static_cast<double>(quantized_step_++) /
                         static_cast<double>(quantized_steps_));
    if (ranges_.learns()) {
      range_learning_rate_.fill_(options_.quantization.range_lr *
                                 (rules_.lr > 0 ? learning_rate / rules_.lr : 1));
    }
  }
  if (options_.cuda_graph && profile_ == nullptr && steps_since_release_++ == kStepsBeforeCapture) {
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
  ForwardOptions pass = make_pass(rules_.mode);
  if (rules_.updates_ranges) {
    ranges_.clear();
    pass.observes = true;
    pass.histograms = ranges_.histograms();
    pass.learns_ranges = ranges_.learns();
  }
  pass.trains = true;
  pass.statistics_weight = 1.0F / static_cast<float>(passes * group_.size());

  tally.all.slice(0, 1).zero_();
  {
    const StepProfile::Scope timed(profile_, StepPart::kQuantization);
    kernels_.stage_weights(workspace_.view(), rules_.mode);
  }
  std::vector<Group::Pending> exchanges;
  for (int64_t index = 0; index < passes; ++index) {
    const auto part = [&](size_t i) { return input[i].narrow(0, index * batch_size, batch_size); };
    const Loss loss = loss_of(network_.forward(part(0), part(2), pass), part(0), part(1));
    tally.loss.add_(loss.sum, image_weight);
    if (index + 1 == passes) {
      exchanges.push_back(group_.start_all_reduce(tally.maxima, Reduction::kMax));
      exchanges.push_back(group_.start_all_reduce(rules_.mode.batch_statistics ? tally.sums : tally.loss,
                                                  Reduction::kSum));
    }
    run_backward(loss.gradient.mul_(loss_scale().mul(image_weight)), index, exchanges);
  }
  finish_exchanges(exchanges);
  apply_update();
  update_quantizers();
  at::cat_out(report_, {verdict_, tally.loss, tally.request});
}

Loss Stepper::loss_of(const at::Tensor& logits, const at::Tensor& images,
                      const at::Tensor& labels) {
  Loss loss = cross_entropy(logits, labels, options_.training.label_smoothing);
  if (teacher_ == nullptr) return loss;
  const DistillationOptions& options = options_.distillation;
  const Loss taught = distillation(logits, teacher_->logits(images), options.temperature);
  return {loss.sum.lerp_(taught.sum, options.share),
          loss.gradient.lerp_(taught.gradient, options.share)};
}

void Stepper::run_backward(const at::Tensor& logit_gradient, int64_t pass_index,
                           std::vector<Group::Pending>& exchanges) {
  auto bucket = buckets_.begin();
  std::vector<at::Tensor> staged;
  network_.backward(logit_gradient, [&](int layer, at::Tensor gradient) {
    staged.push_back(std::move(gradient));
    if (layer != bucket->first_layer) return;
    const StepProfile::Scope timed(profile_, StepPart::kQuantization);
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

void Stepper::finish_exchanges(std::vector<Group::Pending>& exchanges) {
  const StepProfile::Scope timed(profile_, StepPart::kCommunication);
  if (rules_.updates_ranges) ranges_.start_exchanges(exchanges);
  for (const Group::Pending& wait : exchanges) wait();
}

void Stepper::apply_update() {
  const StepProfile::Scope timed(profile_, StepPart::kOptimizer);
  const Tally& tally = workspace_.tally();
  if (rules_.mode.quantize) oscillations_.dampen(rules_.mode, loss_scale());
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
}

void Stepper::update_quantizers() {
  const StepProfile::Scope timed(profile_, StepPart::kQuantization);
  const auto* verdict = static_cast<const Verdict*>(verdict_.data_ptr());
  StatisticsUpdate update = {.norms = rules_.mode.batch_statistics, .verdict = verdict};
  if (rules_.updates_ranges) {
    update.range_rates = ranges_.choose_ranges(
        {.learning_rate = range_learning_rate_,
         .accepted = verdict_[offsetof(Verdict, accepted) / sizeof(float)].gt(0),
         .gradient_factor = verdict_[offsetof(Verdict, gradient_factor) / sizeof(float)],
         .weight_decay = rules_.optimizer.weight_decay,
         .number = rules_.mode.step});
  }
  kernels_.update_statistics(workspace_.view(), update);
  if (!rules_.mode.quantize) return;
  if (rules_.updates_ranges) ranges_.fit_grids();
  kernels_.fit_weight_scales(workspace_.view(), !rules_.updates_ranges);
  oscillations_.freeze(rules_.mode, verdict);
}

}  // namespace qat
