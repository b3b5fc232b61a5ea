#include "core/report/comparison.h"

#include <array>
#include <utility>
#include <vector>

#include "core/base/median.h"
#include "core/base/stopwatch.h"
#include "core/launch/activity.h"
#include "core/backends/onnx_export.h"

namespace qat {
namespace {

constexpr size_t kFewestTurns = 5;
constexpr size_t kMostTurns = 51;
constexpr double kTimingSeconds = 2;

std::string exported(ModelCard card, const IntegerModel& model) {
  card.placement = model.placement;
  return to_onnx(card, model).bytes;
}

// The models take turns, so that a busy moment slows both.
std::array<double, 2> median_ms(const std::array<OnnxSession, 2>& sessions,
                                const at::Tensor& image) {
  std::array<std::vector<double>, 2> times;
  const Stopwatch whole;
  while (times[0].size() < (whole.seconds() < kTimingSeconds ? kMostTurns : kFewestTurns)) {
    report_activity("timing the models");
    for (size_t i = 0; i < sessions.size(); ++i) {
      // The first run brings the weights back into the cache.
      std::ignore = sessions.at(i).logits(image);
      const Stopwatch watch;
      std::ignore = sessions.at(i).logits(image);
      times.at(i).push_back(1000 * watch.seconds());
    }
  }
  return {median(times[0]), median(times[1])};
}

}  // namespace

Comparer::Comparer(const ModelCard& card, const IntegerModel& floats, const IntegerModel& integers,
                   int threads)
    : float_bytes_(exported(card, floats)),
      int8_bytes_(exported(card, integers)),
      float_session_(float_bytes_, "the float model", threads),
      int8_session_(int8_bytes_, "the int8 model", threads),
      found_{.runtime_version = onnx_runtime_version(),
             .integer_kernels = card.placement.numerics.onnx_kernels} {}

void Comparer::add(const at::Tensor& image, int64_t label, const std::string& file) {
  const at::Tensor float_logits = float_session_.logits(image);
  const at::Tensor int8_logits = int8_session_.logits(image);
  deviation_.add(float_logits, int8_logits);
  ++found_.images;
  const auto by_float = float_logits.argmax().item<int64_t>();
  const auto by_int8 = int8_logits.argmax().item<int64_t>();
  if (by_float == by_int8) return;
  const std::vector<std::string>& names = int8_session_.card().class_names;
  found_.changes.push_back({file, names.at(label), names.at(by_float), names.at(by_int8)});
}

Comparison Comparer::finish(const at::Tensor& image) && {
  const auto [float_ms, int8_ms] = median_ms({OnnxSession(float_bytes_, "the float model", 1),
                                              OnnxSession(int8_bytes_, "the int8 model", 1)},
                                             image);
  found_.float_model = {float_bytes_.size(), float_ms};
  found_.int8_model = {int8_bytes_.size(), int8_ms};
  found_.divergence = deviation_.mean().divergence;
  return std::move(found_);
}

}  // namespace qat
