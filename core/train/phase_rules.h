#pragma once

// What each kind of phase does.

#include "core/kernels/arguments.h"
#include "core/recipe/recipe.h"

namespace qat {

struct PhaseRules {
  Mode mode;
  bool live_ranges = false;
  OptimizerOptions optimizer;
  double lr = 0;  // Before its schedule.
};

// A freeze lasts to the end of the run, and freezes only what it names.
inline PhaseRules rules_of(const std::vector<Phase>& phases, size_t index) {
  bool live_norm = true;
  for (size_t i = 0; i <= index; ++i) {
    live_norm = live_norm && phases[i].kind != PhaseKind::kFreezeBn;
  }
  const PhaseKind kind = phases[index].kind;
  const bool quantize = kind != PhaseKind::kFloat;
  return {.mode = {.quantize = quantize, .live_norm = live_norm && kind != PhaseKind::kPtq},
          .live_ranges = quantize && kind != PhaseKind::kFreezeRanges,
          .optimizer = phases[index].optimizer,
          .lr = phases[index].lr};
}

}  // namespace qat
