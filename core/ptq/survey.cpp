#include "core/ptq/survey.h"

#include "core/base/stopwatch.h"
#include "core/launch/activity.h"
#include "core/launch/stop_signal.h"
#include "core/step/stepper.h"

namespace qat {

Survey::Survey(const PassContext& context, Mode mode)
    : context_(context),
      workspace_(context.model, context.options.type, context.options.normalization,
                 Workspace::Use::kInference),
      network_(context.model, workspace_, context.kernels),
      options_(forward_options(mode, context.options, context.group)) {
  context.kernels.stage_weights(workspace_.view(), mode);
}

int64_t Survey::run(const char* activity, const std::function<void(int64_t)>& after) {
  const Tally& tally = workspace_.tally();
  int64_t batches = 0;
  int64_t images = 0;
  const Stopwatch watch;
  const int64_t total = context_.source.start(context_.sweep);
  while (const std::optional<StepInput> batch = context_.source.next()) {
    report_activity(activity);
    tally.maxima.zero_();
    tally.request.fill_(requested_stop_signal());
    for (const at::Tensor& part : batch->images.chunk(context_.options.accumulation)) {
      network_.forward(part, {}, options_);
    }
    context_.group.all_reduce(tally.maxima, Reduction::kMax);
    const WaitingForPeers waiting;
    if (const int signal = tally.request.item<int>(); signal != 0) throw Stopped{signal};
    images += batch->images.size(0) * context_.group.size();
    context_.show_batches(activity, ++batches, total, watch.seconds());
    if (after) after(batches);
  }
  return images;
}

PassContext with_fewer_batches(PassContext context) {
  constexpr int64_t kBatchesForEachUsed = 4;
  context.sweep.max_batches = (context.sweep.max_batches - 1) / kBatchesForEachUsed + 1;
  return context;
}

void fit_weight_scales(const PassContext& context, bool frozen) {
  const Workspace workspace(context.model, ElementType::kFloat32, {}, Workspace::Use::kInference);
  context.kernels.fit_weight_scales(workspace.view(), frozen);
}

void go_on_unless_stopped(const PassContext& context, const char* activity) {
  report_activity(activity);
  const at::Tensor request = context.model.parameters().new_full({1}, requested_stop_signal());
  context.group.all_reduce(request, Reduction::kMax);
  const WaitingForPeers waiting;
  if (const int signal = request.item<int>(); signal != 0) throw Stopped{signal};
}

void reestimate_norms(const PassContext& context, bool quantized) {
  Survey survey(context,
                {.quantize = quantized, .batch_statistics = true, .step = kAfterAllStarts});
  survey.options().statistics_weight = 1;
  int64_t parts = 0;
  survey.run("estimating batch norm", [&](int64_t batches) {
    parts = batches * context.options.accumulation * context.group.size();
  });
  const Tally& tally = survey.workspace().tally();
  context.group.all_reduce(tally.sums, Reduction::kSum);
  context.model.running_statistics().copy_(tally.statistics.div(parts));
}

}  // namespace qat
