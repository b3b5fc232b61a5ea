#pragma once

#include <array>
#include <vector>

#include "core/step/stepper.h"

namespace qat {

inline constexpr std::array<PhaseKind, 4> kPhaseKinds = {
    PhaseKind::kFloat, PhaseKind::kQat, PhaseKind::kFreezeBn, PhaseKind::kFreezeRanges};

// Random pixels and labels, in memory that `device` can read while the host goes on.
StepInput synthetic_input(int64_t images, int64_t image_size, int64_t classes, at::Device device,
                          uint64_t seed = 0);

// The median milliseconds of `steps` whole steps, upload included, for each of kPhaseKinds.
std::vector<double> time_phases(Stepper& stepper, const StepInput& input,
                                const OptimizerOptions& optimizer, int64_t steps);

// The median milliseconds of each StepPart, over `steps` steps of the qat phase. Call it after
// time_phases().
std::vector<double> time_parts(Stepper& stepper, const StepInput& input,
                               const OptimizerOptions& optimizer, int64_t steps);

}  // namespace qat
