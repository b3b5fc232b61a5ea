#pragma once

#include <array>
#include <functional>
#include <vector>

#include "core/step/stepper.h"

namespace qat {

// The phases that take steps, in the order of a recipe that has them all.
inline constexpr std::array<PhaseKind, 4> kPhaseKinds = {
    PhaseKind::kFloat, PhaseKind::kQat, PhaseKind::kFreezeBn, PhaseKind::kFreezeRanges};

// The rules of `kind` in that recipe.
inline PhaseRules usual_rules(PhaseKind kind, const OptimizerOptions& optimizer = {}) {
  return rules_of(kind, kind == PhaseKind::kFreezeRanges, optimizer);
}

// The median milliseconds of `steps` whole steps, upload included, for each of kPhaseKinds. It
// calls `calibrate` before the first quantized one.
std::vector<double> time_phases(Stepper& stepper, BatchSource& source,
                                const OptimizerOptions& optimizer, int64_t steps,
                                const std::function<void()>& calibrate);

// The median milliseconds of each StepPart, over `steps` steps of the qat phase. Call it after
// time_phases().
std::vector<double> time_parts(Stepper& stepper, BatchSource& source,
                               const OptimizerOptions& optimizer, int64_t steps);

// The mean milliseconds of a qat step, waits included, on the batches of a source of real images.
// Call it after time_phases().
double time_fed_steps(Stepper& stepper, BatchSource& source, const OptimizerOptions& optimizer,
                      int64_t steps);

}  // namespace qat
