// What model.weights holds and says, for the model to train and for its teacher.
#pragma once

#include "core/hub/pretrained.h"
#include "core/run/inputs/weights_fitting.h"

namespace qat {

GivenWeights read_given_weights(const ModelOptions& options);

// What a file of ours, or a hub model's config, says. The rest is as in `otherwise`.
ModelDescription describe_model(ModelOptions options, const Preprocessing& otherwise);

// By the graph's names, and for its size and these channels.
FittedWeights fitted_to(const Graph& graph, Channels channels, GivenWeights given,
                        const ModelDescription& model);

}  // namespace qat
