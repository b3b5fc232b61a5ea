#pragma once

#include <cstdint>

#include "core/state/model.h"

namespace qat {

// TI's weight constraint, for the layers that have one scale for all their weights. Where the
// largest folded weight is above 15 and above 16 medians, it clamps them all to 120/128 of the
// power of two that holds 16 medians. Returns the number of weights that it changed.
int64_t clamp_weight_outliers(const Model& model);

}  // namespace qat
