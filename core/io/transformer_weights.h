#pragma once

#include "core/io/tensor_files/transformer_names.h"
#include "core/io/weights_file.h"

namespace qat {

// Puts renamed tensors together as the built-in transformers have them, and notes the habits of the
// library that wrote them. What has the wrong shape is left for the model to refuse.
void convert_transformer_weights(GivenWeights& weights, TransformerNames names);

}  // namespace qat
