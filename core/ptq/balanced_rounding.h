#pragma once

#include "core/state/model.h"

namespace qat {

// Neighbouring inputs are alike, so what a layer feels of its weights' rounding is mostly the sum
// of the errors. As in SQuant (Guo et al., 2022), this rounds the fewest weights the other way that
// bring that sum near zero, in each kernel and then in each output channel. It needs no images.
//
// It does so by moving the float weights, each by less than a step. Call it once the weights' grids
// are fitted; they stay valid, since each channel keeps its extremes.
void balance_rounding(const Model& model);

}  // namespace qat
