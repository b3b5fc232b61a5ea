#pragma once

#include <string>

#include "core/run/run.h"

namespace qat {

// Tells, from a process's steps so far, about how long the rest of the run will take.
class Forecast {
 public:
  Forecast(const Run& run, const Progress& progress) : run_(run), progress_(progress) {}

  // A line for the log, once, and else nothing.
  std::string add_step(double seconds);

  // Such as "50/1000  3m05s left", in steps of the whole run.
  [[nodiscard]] std::string standing() const;

 private:
  struct Rest {
    int64_t steps = 0;
    double seconds = 0;
  };

  [[nodiscard]] Rest rest() const;

  Run run_;
  const Progress& progress_;
  int64_t steps_ = 0;
  double step_seconds_ = 0;
};

}  // namespace qat
