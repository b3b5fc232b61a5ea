#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/backends/backend.h"

namespace qat {

struct TimedModel {
  std::unique_ptr<Runner> runner;
  at::Tensor pixels;  // Of one image.
};

// In milliseconds. The models take turns, so that a busy moment slows them all.
std::vector<double> median_latencies(std::span<const TimedModel> models);

}  // namespace qat
