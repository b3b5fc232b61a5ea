#pragma once

#include <string>

#include "core/backends/backend.h"
#include "core/report/deviation.h"

namespace qat {

// Exports a float and an int8 model, and runs both as the target's backend does.
class Comparer {
 public:
  // `card` must outlive it.
  Comparer(const ModelCard& card, const IntegerModel& floats, const IntegerModel& integers,
           int threads);

  // `image` is a batch of one, as uint8 NHWC.
  [[nodiscard]] at::Tensor float_logits(const at::Tensor& image);
  [[nodiscard]] at::Tensor int8_logits(const at::Tensor& image);
  void add(const at::Tensor& float_logits, const at::Tensor& int8_logits, int64_t index,
           int64_t label, const std::string& file);

  // Times both on `image`, so nothing else should be running.
  [[nodiscard]] Comparison finish(const at::Tensor& image) &&;

 private:
  [[nodiscard]] std::unique_ptr<Runner> open(const std::string& bytes, int threads) const;

  const ModelCard& card_;
  std::string float_bytes_;
  std::string int8_bytes_;
  int threads_;
  // Opened when they are first needed.
  std::unique_ptr<Runner> float_runner_;
  std::unique_ptr<Runner> int8_runner_;
  DeviationMeter deviation_;
  Comparison found_;
};

}  // namespace qat
