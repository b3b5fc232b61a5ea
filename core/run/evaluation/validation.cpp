#include "core/run/evaluation/validation.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/base/error.h"
#include "core/launch/activity.h"
#include "core/launch/stop_signal.h"
#include "core/run/machine.h"
#include "core/sources/folder_source.h"

namespace qat {
namespace {

constexpr int64_t kMostKeptBytes = 128'000'000;

struct Share {
  Score score;
  int64_t stop_signal = 0;
};

void add(Score& total, const Score& part) {
  total.images += part.images;
  total.top1_hits += part.top1_hits;
  total.top5_hits += part.top5_hits;
}

// After all batches, so that uneven and empty shards cannot leave a rank waiting.
Score combine(Group& group, const Share& own) {
  Share total;
  for (const std::string& bytes :
       group.all_gather({reinterpret_cast<const char*>(&own), sizeof own})) {
    Share share;
    std::memcpy(&share, bytes.data(), sizeof share);
    add(total.score, share.score);
    total.stop_signal = std::max(total.stop_signal, share.stop_signal);
  }
  if (total.stop_signal != 0) throw Stopped{static_cast<int>(total.stop_signal)};
  return total.score;
}

}  // namespace

Score score_batch(const at::Tensor& logits, const at::Tensor& labels) {
  const auto rows = logits.accessor<float, 2>();
  Score score = {.images = logits.size(0)};
  for (int64_t image = 0; image < score.images; ++image) {
    const int64_t label = labels.const_data_ptr<int64_t>()[image];
    const float own = rows[image][label];
    if (std::isnan(own)) continue;
    int64_t ahead = 0;
    for (int64_t other = 0; other < logits.size(1); ++other) {
      ahead += (other < label ? rows[image][other] >= own : rows[image][other] > own) ? 1 : 0;
    }
    score.top1_hits += ahead < 1 ? 1 : 0;
    score.top5_hits += ahead < 5 ? 1 : 0;
  }
  return score;
}

Validation::Validation(const ImageFolder& images, const Preprocessing& preprocessing,
                       int64_t batch_size, int workers, Group& group, Console& console,
                       BadImages bad_images)
    : plan_(plan_validation(images.size(), batch_size, group.rank(), group.size())),
      images_(images.size()),
      image_size_(preprocessing.image_size),
      loader_(images, {.preprocessing = preprocessing,
                       .max_batch_size = std::min(batch_size, images.size()),
                       .workers = workers,
                       .bad_images = bad_images}),
      keeps_batches_(images_ * image_size_ * image_size_ * kImageChannels / group.size() <=
                     kMostKeptBytes),
      skipped_("validation", images),
      group_(group),
      console_(console) {}

std::optional<StepInput> Validation::batch_at(size_t index) {
  if (index < batches_.size()) return batches_[index];
  const std::optional<Batch> batch = loader_.next();
  if (!batch) return std::nullopt;
  StepInput input = as_tensors(*batch, image_size_);
  // Each validation names the images that it skips.
  keeps_batches_ = keeps_batches_ && batch->size == std::ssize(plan_[index]);
  if (keeps_batches_) batches_.push_back({input.images.clone(), input.labels.clone()});
  return input;
}

Score Validation::run(const Classifier& classifier, const char* activity, const BatchSeen& seen) {
  const Stopwatch watch;
  BarState bar = {.label = activity, .total = std::ssize(plan_)};
  Share own;
  loader_.start({plan_.begin() + std::ssize(batches_), plan_.end()});
  while ((own.stop_signal = requested_stop_signal()) == 0) {
    report_activity("reading validation images");
    const std::optional<StepInput> input = batch_at(bar.done);
    if (!input) break;
    const std::span planned = plan_[bar.done++];
    const auto size = static_cast<size_t>(input->labels.numel());
    if (size == 0) continue;
    report_activity(activity);
    const at::Tensor logits = classifier(input->images);
    add(own.score, score_batch(logits, input->labels));
    if (seen) seen(logits, input->labels, planned.first(size == planned.size() ? size : 0));

    bar.images_per_s = static_cast<double>(own.score.images * group_.size()) / watch.seconds();
    bar.seconds_left =
        watch.seconds() * static_cast<double>(bar.total - bar.done) / static_cast<double>(bar.done);
    console_.show_bar(bar);
  }
  const std::vector<std::string> skipped = loader_.take_skipped();
  const Score score = combine(group_, own);
  if (score.images < images_) skipped_.report(skipped, group_, console_);
  return score;
}

}  // namespace qat
