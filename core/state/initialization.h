#pragma once

#include <cstdint>
#include <string>

#include "core/state/model.h"

namespace qat {

// Starts all parameters, and draws weights from torchvision's distributions. The same seed gives
// the same ones on any device.
void initialize_weights(const Model& model, uint64_t seed);

enum class Head : uint8_t { kLoaded, kNew };

// Copies a torchvision state_dict into `model`. A head for another number of classes is left as it
// is. Any other misfit throws InputError, which names `source`.
Head load_float_weights(const Model& model, const NamedTensors& weights, const std::string& source);

}  // namespace qat
