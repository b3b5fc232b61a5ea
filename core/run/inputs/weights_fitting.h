// From the tensors that a training script saved to those that the model has.
#pragma once

#include <optional>
#include <string>

#include "core/io/weights_file.h"

namespace qat {

struct FittedWeights {
  NamedTensors tensors;  // What still does not fit is for load_float_weights() to refuse.
  NamedTensors left_out;
};

// Finds a head under another name, and leaves out what is no part of the backbone or of that.
FittedWeights fit_to_graph(GivenWeights given, const Graph& graph);

// Makes the first layer take `wanted`. Weights that do not say what they take are taken to have
// the right order of colours. Throws InputError, which names `source`, if that cannot be done.
void fit_to_channels(NamedTensors& weights, const Graph& graph, std::optional<Channels> trained_on,
                     Channels wanted, const std::string& source);

// Throws InputError if `left_out` has a mean or a deviation of the colours that `steps` do not.
void require_same_normalization(const NamedTensors& left_out, const Preprocessing& steps,
                                const std::string& source);

// Of the weights of all layers.
double share_of_zeros(const NamedTensors& weights, const Graph& graph);

}  // namespace qat
