#pragma once

#include "core/deploy/lowered_model.h"

namespace qat::onnx_runtime {

// Whether ONNX Runtime, on this CPU, must give the simulation's logits bit for bit.
// docs/deployment.md states the same limits.
bool runs_exactly(const LoweredModel& model);

}  // namespace qat::onnx_runtime
