#pragma once

// What the runtimes demand of a model.

#include "core/backends/tflite/file.h"
#include "core/deploy/lowered_model.h"

namespace qat::tflite {

GridConstraints constraints_of(const Graph& graph, const Target& target);

// Throws InputError, which names the first layer that `runtime` cannot run.
void require_runnable(const Graph& graph, const Placement& placement, Runtime runtime);

}  // namespace qat::tflite
