#pragma once

#include <c10/core/Device.h>

#include <array>
#include <cstdint>
#include <string_view>

#include "core/base/stopwatch.h"

namespace qat {

// kQuantization is all that the fused operators do, batch norm and activations included.
enum class StepPart : uint8_t {
  kData,
  kConvolution,
  kQuantization,
  kOptimizer,
  kCommunication,
  kOther
};

inline constexpr auto kStepPartNames = std::to_array<std::string_view>(
    {"data", "convolution", "quantization", "optimizer", "communication", "other"});

// Splits time among the parts of a step. On a GPU it waits for the device between parts.
class StepProfile {
 public:
  using Seconds = std::array<double, kStepPartNames.size()>;

  // Charges its own lifetime to `part`, but for the scopes within it. `profile` may be null.
  class Scope {
   public:
    Scope(StepProfile* profile, StepPart part)
        : profile_(profile), outer_(profile != nullptr ? profile->enter(part) : part) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      if (profile_ != nullptr) profile_->enter(outer_);
    }

   private:
    StepProfile* profile_;
    StepPart outer_;
  };

  explicit StepProfile(c10::Device device) : device_(device) {}

  // Since the last call.
  Seconds take();

 private:
  // Returns the part that it leaves.
  StepPart enter(StepPart part);

  c10::Device device_;
  StepPart part_ = StepPart::kOther;
  Seconds seconds_ = {};
  Stopwatch watch_;
};

}  // namespace qat
