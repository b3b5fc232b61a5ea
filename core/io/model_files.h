#pragma once

// float.safetensors and int8.safetensors.

#include <string>

#include "core/deploy/integer_model.h"
#include "core/io/model_card.h"
#include "core/io/safetensors.h"
#include "core/state/model.h"

namespace qat {

// The model that `card` describes, without weights.
Model make_model(const ModelCard& card, at::Device device);

// `steps` becomes each batch norm's num_batches_tracked.
TensorFile to_float_file(const ModelCard& card, const Model& model, int64_t steps);

// A model without quantizers, from the tensors of a float file or any others with those names.
// Throws InputError, which names `source`, if one is missing, does not fit or is not finite.
Model read_float_model(const Graph& graph, const NamedTensors& tensors, const std::string& source,
                       at::Device device = at::kCPU);

TensorFile to_int8_file(const ModelCard& card, const IntegerModel& model);

// Throws InputError, which names `source`, if a tensor is missing or does not fit.
IntegerModel read_int8_file(const ModelCard& card, const NamedTensors& tensors,
                            const std::string& source);

// Fills each of `destination` from the tensor of the same name. Throws as read_int8_file does.
void restore_tensors(const NamedTensors& destination, const NamedTensors& tensors,
                     const std::string& source);

}  // namespace qat
