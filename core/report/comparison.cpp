#include "core/report/comparison.h"

#include <array>
#include <utility>
#include <vector>

#include "core/base/median.h"
#include "core/base/stopwatch.h"
#include "core/launch/activity.h"

namespace qat {
namespace {

constexpr size_t kFewestTurns = 5;
constexpr size_t kMostTurns = 51;
constexpr double kTimingSeconds = 1;

std::string exported(ModelCard card, const IntegerModel& model) {
  card.placement = model.placement;
  const Backend& backend = backend_of(card.target);
  return backend.write(card, backend.lower(model));
}

// The models take turns, so that a busy moment slows both.
std::array<double, 2> median_ms(const std::array<std::unique_ptr<Runner>, 2>& runners,
                                const at::Tensor& image) {
  std::array<std::vector<double>, 2> times;
  const Stopwatch whole;
  while (times[0].size() < (whole.seconds() < kTimingSeconds ? kMostTurns : kFewestTurns)) {
    report_activity("timing the models");
    for (size_t i = 0; i < runners.size(); ++i) {
      // The first run brings the weights back into the cache.
      std::ignore = runners.at(i)->logits(image);
      const Stopwatch watch;
      std::ignore = runners.at(i)->logits(image);
      times.at(i).push_back(1000 * watch.seconds());
    }
  }
  return {median(times[0]), median(times[1])};
}

}  // namespace

Comparer::Comparer(const ModelCard& card, const IntegerModel& floats, const IntegerModel& integers,
                   int threads)
    : card_(card),
      float_bytes_(exported(card, floats)),
      int8_bytes_(exported(card, integers)),
      threads_(threads) {}

std::unique_ptr<Runner> Comparer::open(const std::string& bytes, int threads) const {
  return backend_of(card_.target).open(card_, bytes, "the report's model", threads);
}

at::Tensor Comparer::float_logits(const at::Tensor& image) {
  if (!float_runner_) float_runner_ = open(float_bytes_, threads_);
  return float_runner_->logits(image);
}

at::Tensor Comparer::int8_logits(const at::Tensor& image) {
  if (!int8_runner_) int8_runner_ = open(int8_bytes_, threads_);
  return int8_runner_->logits(image);
}

void Comparer::add(const at::Tensor& float_logits, const at::Tensor& int8_logits, int64_t label,
                   const std::string& file) {
  deviation_.add(float_logits, int8_logits);
  ++found_.images;
  const auto by_float = float_logits.argmax().item<int64_t>();
  const auto by_int8 = int8_logits.argmax().item<int64_t>();
  if (by_float == by_int8) return;
  const std::vector<std::string>& names = card_.class_names;
  found_.changes.push_back({file, names.at(label), names.at(by_float), names.at(by_int8)});
}

Comparison Comparer::finish(const at::Tensor& image) && {
  const std::array runners = {open(float_bytes_, 1), open(int8_bytes_, 1)};
  const auto [float_ms, int8_ms] = median_ms(runners, image);
  found_.library = runners[1]->library();
  found_.is_target_runtime = runners[1]->is_target_runtime();
  found_.float_model = {float_bytes_.size(), float_ms};
  found_.int8_model = {int8_bytes_.size(), int8_ms};
  found_.divergence = deviation_.mean().divergence;
  return std::move(found_);
}

}  // namespace qat
