#pragma once

// Whether a run fits the memory that its cgroup allows.

#include <string>

#include "core/run/run.h"

namespace qat {

// Of one rank's host memory, in bytes. Each stage reuses what the one before has freed.
struct MemoryNeed {
  // What grows with a number of images that the recipe sets.
  struct Part {
    double fixed = 0;
    double an_image = 0;
    int64_t images = 0;

    [[nodiscard]] double bytes() const { return fixed + an_image * static_cast<double>(images); }
  };

  double held = 0;  // Throughout. The cache of images is left out, since it can take what is left.
  Part pass;
  Part validation;
  // The post-training passes: their backward, their streams, and a layer's moments.
  Part chunk;
  Part fitting;
  double moments = 0;

  [[nodiscard]] double peak() const;
};

MemoryNeed estimate_memory(const Run& run, bool has_calibrated);

// Nothing if `ranks` of them fit `limit`, and a warning if they may not. Throws InputError if they
// cannot. Both name the settings that fit.
std::string judge_memory(const MemoryNeed& need, int ranks, int64_t limit, const Recipe& recipe,
                         const Batching& batching, bool resumes);

}  // namespace qat
