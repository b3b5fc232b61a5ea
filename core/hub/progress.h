#pragma once

#include <cstdint>
#include <string>

#include "core/base/stopwatch.h"

namespace qat::hub {

// Tells of a download on standard error: in one line on a terminal, and else in a line now and
// then.
class Progress {
 public:
  Progress(std::string label, int64_t start, int64_t total, bool shown);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void reach(int64_t done);

 private:
  void show(int64_t done);

  std::string label_;
  int64_t total_;
  bool shown_;
  bool on_terminal_;
  Stopwatch since_shown_;
};

}  // namespace qat::hub
