#pragma once

// What each kind of phase does.

#include "core/kernels/arguments.h"

namespace qat {

enum class PhaseKind : uint8_t { kFloat, kPtq, kQat, kFreezeBn, kFreezeRanges };

// The grids that a post-training pass has chosen, and which therefore follow no extremes. Those
// that are learned go on from there.
struct Pins {
  bool weights = false;
  bool activations = false;
  bool learned_weights = false;  // A pass chose the weights' codes, on grids that are then learned.

  [[nodiscard]] bool has_chosen_codes() const { return weights || learned_weights; }
};

struct PhaseRules {
  Mode mode;
  bool updates_ranges = false;
  OptimizerOptions optimizer;
  double lr = 0;  // Before its schedule.
  Pins pins;

  // Live batch norm rescales the folded weights, which keep their codes only if the grids follow.
  [[nodiscard]] bool keeps_weight_grids() const {
    return !updates_ranges || (pins.weights && !mode.batch_statistics);
  }
};

// A freeze lasts to the end of the run, and freezes only what it names. So the rules also depend on
// whether an earlier phase has `frozen_norms`.
inline PhaseRules rules_of(PhaseKind kind, bool frozen_norms, const OptimizerOptions& optimizer,
                           double lr = 0) {
  const bool quantize = kind != PhaseKind::kFloat;
  frozen_norms = frozen_norms || kind == PhaseKind::kFreezeBn || kind == PhaseKind::kPtq;
  return {.mode = {.quantize = quantize, .batch_statistics = !frozen_norms},
          .updates_ranges = quantize && kind != PhaseKind::kFreezeRanges,
          .optimizer = optimizer,
          .lr = lr};
}

}  // namespace qat
