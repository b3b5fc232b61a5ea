#pragma once

#include <utility>

#include "core/sources/uploads.h"
#include "data/image.h"

namespace qat {

// Random pixels and labels on the host, in memory that `device` can read while the host goes on.
StepInput synthetic_input(int64_t images, ImageSize size, int64_t classes, at::Device device,
                          uint64_t seed = 0);

// Uploads one batch from the host again and again, a sweep's max_batches times.
class RepeatedBatch final : public BatchSource {
 public:
  RepeatedBatch(StepInput batch, at::Device device) : batch_(std::move(batch)), uploads_(device) {}

  int64_t start(const Sweep& sweep) override { return left_ = sweep.max_batches; }

  std::optional<StepInput> next() override {
    if (left_ == 0) return std::nullopt;
    --left_;
    return uploads_.send(batch_);
  }

 private:
  StepInput batch_;
  Uploads uploads_;
  int64_t left_ = 0;
};

}  // namespace qat
