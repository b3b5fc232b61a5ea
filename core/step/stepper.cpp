#include "core/step/stepper.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/tensor.h>

#include <algorithm>
#include <utility>

#include "core/launch/activity.h"

namespace qat {
namespace {

struct RawReport {
  Verdict verdict;
  float loss;
  float request;
};

StepInput part_of(StepInput input, int64_t first, int64_t size) {
  for (const auto member : kStepInputTensors) {
    at::Tensor& tensor = input.*member;
    if (tensor.defined()) tensor = tensor.narrow(0, first, size);
  }
  return input;
}

}  // namespace

ForwardOptions forward_options(Mode mode, const StepOptions& options, Group& group) {
  ForwardOptions forward = {.mode = mode,
                            .narrow_products = options.narrow_products,
                            .synchronizes_norm = options.sync_bn};
  if (options.sync_bn && group.size() > 1) {
    forward.norm_ranks = group.size();
    forward.sum_over_ranks = [&group](const at::Tensor& sums) {
      group.all_reduce(sums, Reduction::kSum);
    };
  }
  return forward;
}

Stepper::Stepper(const Model& model, Kernels& kernels, Group& group, StepOptions options)
    : model_(model),
      kernels_(kernels),
      group_(group),
      options_(std::move(options)),
      workspace_(model, options_.type, options_.normalization, Workspace::Use::kTraining),
      network_(model, workspace_, kernels),
      buckets_(plan_buckets(model)),
      optimizer_(model, workspace_, kernels, group, options_),
      quantizers_(model, workspace_, kernels, group, options_.quantization),
      report_(model.parameters().new_zeros(sizeof(RawReport) / sizeof(float))) {
  if (const std::vector<double>& weights = options_.loss.class_weights; !weights.empty()) {
    class_weights_ = at::tensor(weights, at::kDouble).to(model.device(), at::kFloat);
  }
}

void Stepper::begin_phase(const PhaseRules& rules) {
  rules_ = rules;
  release_graph();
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

NamedTensors Stepper::state() const {
  NamedTensors state = optimizer_.state();
  state.merge(quantizers_.state());
  return state;
}

void Stepper::launch(const StepInput& input, double learning_rate, int request) {
  // On a GPU, a capture or a full queue waits for the device, and so for its collectives.
  std::optional<WaitingForPeers> waiting;
  if (!model_.device().is_cpu()) waiting.emplace();
  optimizer_.set_learning_rate(learning_rate);
  workspace_.tally().request.fill_(request);
  if (rules_.mode.quantize) {
    if (quantizers_.starts_one()) release_graph();
    rules_.mode.step = quantizers_.advance(rules_.lr > 0 ? learning_rate / rules_.lr : 1);
  }
  replay_.run([&] { run_step(input); }, options_.cuda_graph && profile_ == nullptr);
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
void Stepper::run_step(const StepInput& input) {
  const Tally& tally = workspace_.tally();
  const int64_t parts = options_.accumulation;
  const double image_weight = 1.0 / static_cast<double>(input.images.size(0) * group_.size());
  const ForwardOptions forward = begin_forward();
  Exchanges exchanges;
  for (int64_t part = 0; part < parts; ++part) {
    const int64_t size = input.images.size(0) / parts;
    const StepInput own = part_of(input, part * size, size);
    const Loss loss = loss_of(network_.forward(own.images, own.dropout_keys, forward), own);
    tally.loss.add_(loss.sum, image_weight);
    if (part + 1 == parts) {
      const at::Tensor& sums = rules_.mode.batch_statistics ? tally.sums : tally.loss;
      exchanges.push_back(group_.start_all_reduce(tally.maxima, Reduction::kMax));
      exchanges.push_back(group_.start_all_reduce(sums, Reduction::kSum));
    }
    run_backward(loss.gradient.mul_(optimizer_.loss_scale().mul(image_weight)), part, exchanges);
  }
  apply_gradients(exchanges);
  at::cat_out(report_, {optimizer_.verdict(), tally.loss, tally.request});
}

ForwardOptions Stepper::begin_forward() {
  ForwardOptions forward = forward_options(rules_.mode, options_, group_);
  forward.trains = true;
  forward.statistics_weight = 1.0F / static_cast<float>(options_.accumulation * group_.size());
  forward.profile = profile_;
  if (rules_.updates_ranges) {
    RangeKeeper& ranges = quantizers_.ranges();
    ranges.clear();
    forward.observes = true;
    if (!rules_.pins.activations) forward.histograms = ranges.histograms();
    forward.learns_ranges = ranges.learns();
  }
  workspace_.tally().all.slice(0, 1).zero_();  // All but the request.
  gradients().slice(0, model_.first_plain(), model_.first_weight()).zero_();
  const StepProfile::Scope timed(profile_, StepPart::kQuantization);
  kernels_.stage_weights(workspace_.view(), rules_.mode);
  return forward;
}

Loss Stepper::loss_of(const at::Tensor& logits, const StepInput& input) {
  const LossOptions& options = options_.loss;
  Loss loss = cross_entropy(logits, input.labels, options.label_smoothing, input.second_labels,
                            input.second_shares, class_weights_);
  if (teacher_ == nullptr) return loss;
  const Loss taught = distillation(logits, teacher_->logits(input.images, options_.narrow_products),
                                   options.temperature);
  return {loss.sum.lerp_(taught.sum, options.teacher_share),
          loss.gradient.lerp_(taught.gradient, options.teacher_share)};
}

void Stepper::run_backward(const at::Tensor& logit_gradient, int64_t part, Exchanges& exchanges) {
  const auto send = [&](const Bucket& bucket) {
    if (part + 1 < options_.accumulation) return;
    exchanges.push_back(
        group_.start_all_reduce(gradients().slice(0, bucket.begin, bucket.end), Reduction::kSum));
  };
  auto bucket = buckets_.begin();
  std::vector<at::Tensor> staged;
  network_.backward(logit_gradient, [&](int layer, at::Tensor gradient) {
    staged.push_back(std::move(gradient));
    if (layer != bucket->first_layer) return;
    const StepProfile::Scope timed(profile_, StepPart::kQuantization);
    std::vector<const void*> addresses(staged.size());
    std::ranges::transform(staged, addresses.rbegin(),
                           [](const at::Tensor& tensor) { return tensor.const_data_ptr(); });
    kernels_.collect_gradients(workspace_.view(), rules_.mode, layer, addresses, part > 0);
    staged.clear();
    if (layer > 0) send(*bucket++);
  });
  // Plain parameters are in the last bucket, and some may come before the first layer.
  send(buckets_.back());
}

void Stepper::apply_gradients(Exchanges& exchanges) {
  {
    const StepProfile::Scope timed(profile_, StepPart::kCommunication);
    if (rules_.updates_ranges) quantizers_.ranges().start_exchanges(exchanges);
    for (const Group::Pending& wait : exchanges) wait();
  }
  {
    const StepProfile::Scope timed(profile_, StepPart::kOptimizer);
    if (rules_.mode.quantize) {
      quantizers_.oscillations().dampen(rules_.mode, optimizer_.loss_scale());
    }
    optimizer_.update(rules_.optimizer);
  }
  const StepProfile::Scope timed(profile_, StepPart::kQuantization);
  quantizers_.update(rules_, optimizer_.verdict());
}

}  // namespace qat
