#pragma once

#include <chrono>
#include <utility>

namespace qat {

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const { return Seconds(Clock::now() - start_).count(); }

  // Returns seconds(), and starts again.
  double lap() {
    const Clock::time_point before = std::exchange(start_, Clock::now());
    return Seconds(start_ - before).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  Clock::time_point start_ = Clock::now();
};

}  // namespace qat
