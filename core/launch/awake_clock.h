#pragma once

#include <algorithm>
#include <chrono>

namespace qat {

// How long the loops that watch a run sleep when nothing happens.
inline constexpr std::chrono::milliseconds kTick(50);

// Seconds for which this process has been running; it must be read every tick. It skips long gaps,
// so a whole job that is suspended (Ctrl-Z, scontrol suspend) does not time out on waking.
class AwakeClock {
 public:
  double seconds() {
    const auto now = std::chrono::steady_clock::now();
    seconds_ += std::min(std::chrono::duration<double>(now - last_).count(), kLongestGapS);
    last_ = now;
    return seconds_;
  }

 private:
  static constexpr double kLongestGapS = 0.5;

  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
  double seconds_ = 0;
};

}  // namespace qat
