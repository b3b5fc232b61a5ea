#pragma once

#include <cstdint>
#include <vector>

#include "core/recipe/recipe.h"

namespace qat {

PhaseRules rules_of(const std::vector<Phase>& phases, size_t index, bool frozen_throughout = false);

// The rate for a step that starts `epochs_in` epochs into phases[index]. A schedule spans the phase
// that starts it and those that carry on with it. Counting in epochs keeps its shape when a run
// resumes on another number of ranks.
double learning_rate(const std::vector<Phase>& phases, size_t index, double epochs_in,
                     int64_t steps_per_epoch);

}  // namespace qat
