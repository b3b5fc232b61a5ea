#pragma once

#include <string>

#include "core/report/deviation.h"
#include "core/deploy/integer_model.h"
#include "core/backends/onnx_session.h"

namespace qat {

// Exports a float and an int8 model, and runs both in ONNX Runtime.
class Comparer {
 public:
  Comparer(const ModelCard& card, const IntegerModel& floats, const IntegerModel& integers,
           int threads);

  // `image` is a batch of one, normalized and NHWC.
  void add(const at::Tensor& image, int64_t label, const std::string& file);

  // Times both on `image`, so nothing else should be running.
  [[nodiscard]] Comparison finish(const at::Tensor& image) &&;

 private:
  std::string float_bytes_;
  std::string int8_bytes_;
  OnnxSession float_session_;
  OnnxSession int8_session_;
  DeviationMeter deviation_;
  Comparison found_;
};

}  // namespace qat
