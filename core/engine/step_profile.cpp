#include "core/engine/step_profile.h"

#include <utility>

#include "core/engine/cuda.h"

namespace qat {

StepProfile::Seconds StepProfile::take() {
  enter(part_);
  return std::exchange(seconds_, {});
}

StepPart StepProfile::enter(StepPart part) {
  if (device_.is_cuda()) cuda::wait_for_stream();
  seconds_.at(static_cast<size_t>(part_)) += watch_.lap();
  return std::exchange(part_, part);
}

}  // namespace qat
