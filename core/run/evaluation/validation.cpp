#include "core/run/evaluation/validation.h"

#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "core/launch/activity.h"
#include "core/launch/stop_signal.h"
#include "core/run/machine.h"
#include "core/sources/folder_source.h"

namespace qat {
namespace {

constexpr double kHighestLoss = 1e4;  // So that JSON can hold it.

struct Mark {
  int64_t batch = 0;
  int32_t label = 0;
  int32_t prediction = kNoClass;
  int64_t ahead = INT64_MAX;  // Classes that rank above the label.
  double loss = kHighestLoss;
};

void mark_batch(const at::Tensor& logits, const at::Tensor& labels, int64_t batch,
                std::vector<Mark>& marks) {
  const at::Tensor dense = logits.contiguous();
  const at::Tensor totals = dense.logsumexp(1);
  const int64_t classes = dense.size(1);
  for (int64_t image = 0; image < dense.size(0); ++image) {
    const float* row = dense.const_data_ptr<float>() + image * classes;
    Mark& mark = marks.emplace_back(
        Mark{batch, static_cast<int32_t>(labels.const_data_ptr<int64_t>()[image])});
    const float own = row[mark.label];
    if (std::isnan(own)) continue;
    mark.ahead = 0;
    mark.prediction = mark.label;
    for (int32_t other = 0; other < classes; ++other) {
      const auto ranks_above = [&](int32_t one) {
        return other < one ? row[other] >= row[one] : row[other] > row[one];
      };
      if (ranks_above(mark.label)) ++mark.ahead;
      if (ranks_above(mark.prediction)) mark.prediction = other;
    }
    mark.loss = std::fmin(totals.const_data_ptr<float>()[image] - own, kHighestLoss);
  }
}

Score score_of(const std::vector<Mark>& marks) {
  Score score = {.images = std::ssize(marks), .loss = 0};
  int32_t highest = 0;
  for (const Mark& mark : marks) {
    score.top1_hits += mark.ahead < 1 ? 1 : 0;
    score.top5_hits += mark.ahead < 5 ? 1 : 0;
    score.loss += mark.loss / static_cast<double>(score.images);
    score.labels.push_back(mark.label);
    score.predictions.push_back(mark.prediction);
    highest = std::max({highest, mark.label, mark.prediction});
  }
  score.balanced_top1 = balanced_top1(class_scores(score, highest + 1));
  return score;
}

// After all batches, so that uneven and empty shards cannot leave a rank waiting.
Score combine(Group& group, const std::vector<Mark>& own, int stop_signal) {
  for (const std::string& signal : group.all_gather(std::to_string(stop_signal))) {
    stop_signal = std::max(stop_signal, std::stoi(signal));
  }
  if (stop_signal != 0) throw Stopped{stop_signal};
  std::vector<Mark> marks = all_gather_values(group, std::span(own));
  std::ranges::stable_sort(marks, {}, &Mark::batch);
  return score_of(marks);
}

}  // namespace

Score score_batch(const at::Tensor& logits, const at::Tensor& labels) {
  std::vector<Mark> marks;
  mark_batch(logits, labels, 0, marks);
  return score_of(marks);
}

Validation::Validation(const ImageFolder& images, const Preprocessing& preprocessing,
                       int64_t batch_size, int workers, Group& group, Console& console,
                       BadImages bad_images)
    : plan_(plan_validation(images.size(), batch_size, group.rank(), group.size())),
      images_(images.size()),
      loader_(images, {.preprocessing = preprocessing,
                       .max_batch_size = std::min(batch_size, images.size()),
                       .workers = workers,
                       .bad_images = bad_images}),
      keeps_batches_(images_ * preprocessing.image_size.area() * kImageChannels / group.size() <=
                     kMostKeptValidationBytes),
      skipped_("validation", images),
      group_(group),
      console_(console) {}

std::optional<StepInput> Validation::batch_at(size_t index) {
  if (index < batches_.size()) return batches_[index];
  const std::optional<Batch> batch = loader_.next();
  if (!batch) return std::nullopt;
  StepInput input = as_tensors(*batch);
  // Each validation names the images that it skips.
  keeps_batches_ = keeps_batches_ && batch->size == std::ssize(plan_[index]);
  if (keeps_batches_) batches_.push_back({input.images.clone(), input.labels.clone()});
  return input;
}

Score Validation::run(const Classifier& classifier, const char* activity, const BatchSeen& seen) {
  const Stopwatch watch;
  BarState bar = {.label = activity, .total = std::ssize(plan_)};
  std::vector<Mark> marks;
  int stop_signal = 0;
  loader_.start({plan_.begin() + std::ssize(batches_), plan_.end()});
  while ((stop_signal = requested_stop_signal()) == 0) {
    report_activity("reading validation images");
    const std::optional<StepInput> input = batch_at(bar.done);
    if (!input) break;
    const std::span planned = plan_[bar.done++];
    const auto size = static_cast<size_t>(input->labels.numel());
    if (size == 0) continue;
    report_activity(activity);
    const at::Tensor logits = classifier(input->images);
    mark_batch(logits, input->labels, planned.front().index, marks);
    if (seen) seen(logits, input->labels, planned.first(size == planned.size() ? size : 0));

    bar.images_per_s = static_cast<double>(marks.size() * group_.size()) / watch.seconds();
    bar.seconds_left = seconds_left(watch.seconds(), bar.done, bar.total);
    console_.show_batches(bar);
  }
  const std::vector<std::string> skipped = loader_.take_skipped();
  Score score = combine(group_, marks, stop_signal);
  if (score.images < images_) skipped_.report(skipped, group_, console_);
  return score;
}

}  // namespace qat
