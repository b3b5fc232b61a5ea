#pragma once

#include "core/deploy/integer_model.h"
#include "core/io/model_card.h"

namespace qat {

// Whether ONNX Runtime, on this CPU, must give the simulation's logits bit for bit for the model's
// int8.onnx. docs/deployment.md states the same limits.
bool runs_exactly(const ModelCard& card, const IntegerModel& model);

}  // namespace qat
