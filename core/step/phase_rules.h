#pragma once

// What each kind of phase does.

#include "core/kernels/arguments.h"
#include "core/recipe/recipe.h"

namespace qat {

struct PhaseRules {
  Mode mode;
  bool updates_ranges = false;
  OptimizerOptions optimizer;
  double lr = 0;  // Before its schedule.
};

// A freeze lasts to the end of the run, and freezes only what it names.
inline PhaseRules rules_of(const std::vector<Phase>& phases, size_t index) {
  bool batch_statistics = true;
  for (size_t i = 0; i <= index; ++i) {
    batch_statistics = batch_statistics && phases[i].kind != PhaseKind::kFreezeBn;
  }
  const PhaseKind kind = phases[index].kind;
  const bool quantize = kind != PhaseKind::kFloat;
  return {.mode = {.quantize = quantize, .batch_statistics = batch_statistics && kind != PhaseKind::kPtq},
          .updates_ranges = quantize && kind != PhaseKind::kFreezeRanges,
          .optimizer = phases[index].optimizer,
          .lr = phases[index].lr};
}

}  // namespace qat
