#pragma once

#include "core/io/model_card.h"
#include "core/log/event_file.h"
#include "core/run/batching.h"

namespace qat {

// The recipe's main keys, for TensorBoard. Every run has the same ones, and a resume keeps them.
Hyperparameters hyperparameters_of(const Recipe& recipe, const ModelCard& card,
                                   const Batching& batching);

}  // namespace qat
