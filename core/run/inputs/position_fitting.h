#pragma once

#include <optional>

#include "core/io/weights_file.h"

namespace qat {

// Resizes a transformer's positions for the images of `graph`, as the library of the weights does.
// Without the image that they were `trained_on`, their patches are taken to form a square.
void fit_positions(GivenWeights& weights, const Graph& graph,
                   std::optional<TensorShape> trained_on);

}  // namespace qat
