#include "core/run/probing/linear_classifier.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/linalg_solve.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "core/launch/activity.h"

namespace qat {
namespace {

constexpr int64_t kFolds = 5;
// Less would weigh the weakest directions, where quantization's noise is as large as the signal.
constexpr auto kShrinkages = std::to_array({0.9, 0.6, 0.3, 0.1});
constexpr int64_t kRowsAtOnce = 2048;
constexpr double kUnseenClassLogit = -20;

// What a fit needs of its images.
class Moments {
 public:
  // Of the `rows` of the first two.
  Moments(const at::Tensor& features, const at::Tensor& labels, const at::Tensor& rows,
          int64_t classes)
      : counts_(labels.take(rows).bincount({}, classes).to(at::kDouble)),
        offsets_(counts_.new_zeros({classes, features.size(1)})),
        covariance_(counts_.new_zeros({features.size(1), features.size(1)})) {
    const auto for_each_part = [&](const auto& use) {
      for (const at::Tensor& part : rows.split(kRowsAtOnce))
        use(features.index_select(0, part).to(at::kDouble), labels.take(part));
    };
    const auto count = static_cast<double>(rows.numel());
    for_each_part(
        [&](const at::Tensor& some, const at::Tensor& own) { offsets_.index_add_(0, own, some); });
    centre_ = offsets_.sum(0).div_(count);
    offsets_.div_(counts_.clamp_min(1).unsqueeze(1)).sub_(centre_).mul_(is_seen().unsqueeze(1));
    double variance = 0;
    for_each_part([&](const at::Tensor& some, const at::Tensor& own) {
      const at::Tensor centred = some.sub(centre_);
      variance += centred.square().mean(1).sum().item<double>() / count;
      centred.sub_(offsets_.index_select(0, own));
      covariance_.addmm_(centred.t(), centred, 1, 1 / count);
    });
    // Images that are all alike within their classes still get a finite fit.
    spread_ = covariance_.diagonal().mean().item<double>() + 1e-3 * variance + 1e-12;
  }

  [[nodiscard]] LinearClassifier classifier(double shrinkage) const {
    const at::Tensor shrunk = covariance_.mul(1 - shrinkage);
    shrunk.diagonal().add_(shrinkage * spread_);
    const at::Tensor weights = at::linalg_solve(shrunk, offsets_.t()).t();
    const at::Tensor lengths = weights.unsqueeze(1).bmm(offsets_.unsqueeze(2)).flatten();
    return {weights, lengths.div_(2).add_(weights.mv(centre_)).neg_()};
  }

  [[nodiscard]] at::Tensor is_seen() const { return counts_.gt(0); }

 private:
  at::Tensor counts_;
  at::Tensor offsets_;  // Of the classes' means, from the centre.
  at::Tensor covariance_;
  at::Tensor centre_;
  double spread_ = 0;
};

// Each class's images go to the folds in turn.
at::Tensor folds_of(const at::Tensor& labels, int64_t classes) {
  at::Tensor folds = labels.clone();
  std::vector<int64_t> seen(classes);
  for (int64_t& fold : std::span(folds.data_ptr<int64_t>(), folds.numel()))
    fold = (fold + seen[fold]++) % kFolds;
  return folds;
}

struct Sureness {
  double factor = 1;
  double loss = INFINITY;
};

// The factor of the logits with the least balanced cross-entropy. Its labels are smoothed, or
// classes that never mix would make it infinite.
Sureness calibrate(const at::Tensor& logits, const at::Tensor& labels) {
  constexpr double kSmoothing = 0.01;
  const at::Tensor weights = labels.bincount().to(at::kDouble).reciprocal().take(labels);
  const double size =
      logits.sub(logits.mean(1, true)).square().mean().sqrt().item<double>() + 1e-12;
  Sureness best;
  for (int step = -12; step <= 12; ++step) {
    const double factor = std::exp2(step / 3.0) / size;
    const at::Tensor logs = logits.mul(factor).log_softmax(1);
    const at::Tensor own = logs.gather(1, labels.unsqueeze(1)).squeeze(1);
    const double loss = -own.lerp(logs.mean(1), kSmoothing).dot(weights).item<double>();
    if (loss < best.loss) best = {factor, loss};
  }
  return best;
}

}  // namespace

at::Tensor scored_images(int64_t images, int64_t classes) {
  constexpr int64_t kMostLogits = 1 << 22;
  const int64_t count = std::min(images, std::max<int64_t>(kMostLogits / classes, 1));
  return at::arange(count, at::kLong).mul_(images).div_(count, "floor");
}

LinearFit fit_linear(const std::vector<at::Tensor>& views, const at::Tensor& labels,
                     int64_t classes) {
  const at::Tensor& features = views.front();
  const at::Tensor folds = folds_of(labels, classes);
  const at::Tensor scored = scored_images(labels.numel(), classes);
  // By shrinkage.
  const at::Tensor logits =
      features.new_zeros({std::ssize(kShrinkages), scored.numel(), classes}, at::kFloat);
  const at::Tensor predictions =
      labels.new_zeros({std::ssize(kShrinkages), std::ssize(views), scored.numel()});
  for (int64_t fold = 0; fold < kFolds; ++fold) {
    const at::Tensor held = folds.take(scored).eq(fold).nonzero().squeeze(1);
    const at::Tensor rest = folds.ne(fold).nonzero().squeeze(1);
    if (held.numel() == 0 || rest.numel() == 0) continue;
    const Moments moments(features, labels, rest, classes);
    for (int64_t i = 0; i < std::ssize(kShrinkages); ++i) {
      report_activity("fitting the head");
      const LinearClassifier classifier = moments.classifier(kShrinkages.at(i));
      for (int64_t view = 0; view < std::ssize(views); ++view) {
        const at::Tensor rows = views[view].index_select(0, view == 0 ? scored.take(held) : held);
        const at::Tensor found = classifier.logits(rows.to(at::kDouble));
        if (view == 0) logits[i].index_copy_(0, held, found.to(at::kFloat));
        predictions[i][view].index_copy_(
            0, held, found.masked_fill(moments.is_seen().logical_not(), -INFINITY).argmax(1));
      }
    }
  }
  int64_t chosen = 0;
  Sureness best;
  for (int64_t i = 0; i < std::ssize(kShrinkages); ++i) {
    report_activity("fitting the head");
    const Sureness sureness = calibrate(logits[i].to(at::kDouble), labels.take(scored));
    if (sureness.loss >= best.loss) continue;
    best = sureness;
    chosen = i;
  }
  const Moments all(features, labels, at::arange(labels.numel(), at::kLong), classes);
  LinearFit fit = {all.classifier(kShrinkages.at(chosen)), predictions[chosen].unbind()};
  fit.classifier.weights.mul_(best.factor);
  fit.classifier.biases.mul_(best.factor)
      .masked_fill_(all.is_seen().logical_not(), kUnseenClassLogit);
  return fit;
}

bool keeps_labels(const at::Tensor& plain, const at::Tensor& changed, const at::Tensor& labels,
                  int64_t classes) {
  constexpr double kMostLost = 0.15;
  struct Counts {
    double images = 0;
    double hits = 0;
    double changed_hits = 0;
    std::map<int64_t, double> mistakes;
  };
  std::vector<Counts> by_class(classes);
  for (int64_t image = 0; image < labels.numel(); ++image) {
    const int64_t label = labels.const_data_ptr<int64_t>()[image];
    const int64_t predicted = plain.const_data_ptr<int64_t>()[image];
    Counts& counts = by_class[label];
    ++counts.images;
    ++(predicted == label ? counts.hits : counts.mistakes[predicted]);
    if (changed.const_data_ptr<int64_t>()[image] == label) ++counts.changed_hits;
  }
  return std::ranges::all_of(by_class, [](const Counts& counts) {
    double rival = 0;
    for (const auto& [other, count] : counts.mistakes) rival = std::max(rival, count);
    const bool is_told_apart = counts.hits - rival > std::sqrt(counts.hits + rival);
    return counts.images == 0 ||
           (is_told_apart && counts.hits - counts.changed_hits <= kMostLost * counts.images + 1);
  });
}

}  // namespace qat
