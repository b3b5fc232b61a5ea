#include "core/report/comparison.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "core/report/latency.h"

namespace qat {
namespace {

constexpr int kMistakesShown = 16;

std::string exported(const Backend& backend, ModelCard card, const IntegerModel& model) {
  card.placement = model.placement;
  return backend.write(card, backend.lower(model));
}

std::vector<Mistake> surest_of(std::vector<Mistake> mistakes) {
  std::ranges::stable_sort(mistakes, std::greater(), &Mistake::probability);
  std::vector<Mistake> surest;
  std::array<int, 2> counts = {};
  for (Mistake& mistake : mistakes) {
    if (counts.at(mistake.is_only_int8s ? 1 : 0)++ < kMistakesShown)
      surest.push_back(std::move(mistake));
  }
  return surest;
}

}  // namespace

Comparer::Comparer(const ModelCard& card, const IntegerModel& floats, const IntegerModel& integers,
                   int threads)
    : card_(card),
      float_bytes_(exported(backend_of(card.target).for_floats(), card, floats)),
      int8_bytes_(exported(backend_of(card.target), card, integers)),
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

void Comparer::add(const at::Tensor& float_logits, const at::Tensor& int8_logits, int64_t index,
                   int64_t label, const std::string& file) {
  deviation_.add(float_logits, int8_logits);
  ++found_.images;
  const auto by_float = float_logits.argmax().item<int64_t>();
  const auto by_int8 = int8_logits.argmax().item<int64_t>();
  const std::vector<std::string>& names = card_.class_names;
  if (by_int8 != label) {
    found_.mistakes.push_back({index, file, names.at(label), names.at(by_int8),
                               int8_logits.softmax(1).max().item<double>(), by_float == label});
  }
  if (by_float == by_int8) return;
  found_.changes.push_back({file, names.at(label), names.at(by_float), names.at(by_int8)});
}

Comparison Comparer::finish(const at::Tensor& image) && {
  float_runner_.reset();
  int8_runner_.reset();
  const std::array<TimedModel, 2> models = {
      {{open(float_bytes_, 1), image}, {open(int8_bytes_, 1), image}}};
  const std::vector<double> latencies = median_latencies(models);
  found_.library = models[1].runner->library();
  found_.float_library = models[0].runner->library();
  found_.is_target_runtime = models[1].runner->is_target_runtime();
  found_.mistakes = surest_of(std::move(found_.mistakes));
  found_.float_model = {float_bytes_.size(), latencies[0]};
  found_.int8_model = {int8_bytes_.size(), latencies[1]};
  found_.divergence = deviation_.mean().divergence;
  return std::move(found_);
}

}  // namespace qat
