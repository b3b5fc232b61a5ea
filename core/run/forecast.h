#pragma once

#include <string>

#include "core/run/recorder.h"

namespace qat {

// Tells, from a process's first few steps, about how long the rest of the run will take.
class Forecast {
 public:
  // The line for the log, once, and else nothing.
  std::string add_step(double seconds, const Run& run, const Progress& progress);

 private:
  int steps_ = 0;
  double seconds_ = 0;
};

}  // namespace qat
