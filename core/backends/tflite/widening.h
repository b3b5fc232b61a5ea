#pragma once

// The grids that lowering widens for these runtimes.

#include "core/deploy/lowered_model.h"

namespace qat::tflite {

// A layer that gave only zeros has so fine a grid that XNNPACK would not load it, and Micro's sums
// would overflow. This widens such grids.
void widen_dead_grids(LoweredModel& model);

// Each runtime works out a sigmoid, tanh or GELU in its own way, so a value near a tie could get
// either of two codes. This widens the scales that they read, by the little that clears all ties.
void clear_ties(LoweredModel& model);

}  // namespace qat::tflite
