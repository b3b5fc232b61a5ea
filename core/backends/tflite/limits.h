#pragma once

// What the runtimes demand of a model.

#include "core/backends/tflite/file.h"
#include "core/deploy/lowered_model.h"

namespace qat::tflite {

GridConstraints constraints_of(const Graph& graph, const Target& target);

// Throws InputError, which names the first layer that `runtime` cannot run.
void require_runnable(const Graph& graph, const Placement& placement, Runtime runtime);

// A layer that gave only zeros has so fine a grid that XNNPACK would not load it, and Micro's sums
// would overflow. This widens such grids.
void widen_dead_grids(LoweredModel& model);

// Each runtime works out a sigmoid, tanh or GELU in its own way, so a value near a tie could get
// either of two codes. This widens the scales that they read, by the little that clears all ties.
void clear_ties(LoweredModel& model);

}  // namespace qat::tflite
