#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace qat {

// Tells a loss that has blown up, though it is still finite, from one that is merely high.
struct LossWatch {
  // A new model's loss may pass the second for some steps and recover, but not the first.
  static constexpr double kMostRiseEver = 1000;
  static constexpr double kMostRiseAtEnd = 10;
  static constexpr double kWeightOfStep = 0.2;

  double start = 0;  // The first loss, or that of guessing if that is higher. 0 before any step.
  double recent = 0;

  void add(double loss, int64_t classes) {
    if (start == 0) {
      start = std::max({loss, std::log(static_cast<double>(classes)), 1.0});
      recent = loss;
    }
    recent += kWeightOfStep * (loss - recent);
  }

  [[nodiscard]] bool has_blown_up(bool at_end_of_phase) const {
    return recent > start * (at_end_of_phase ? kMostRiseAtEnd : kMostRiseEver);
  }
};

}  // namespace qat
