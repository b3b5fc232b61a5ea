#pragma once

// What torch.save writes: a zip archive, or before PyTorch 1.6 a stream of pickles.

#include <string>
#include <string_view>

#include "core/io/tensor_files/stored_tensor.h"

namespace qat {

bool looks_like_torch_file(std::string_view bytes);

// The model's tensors, without whatever else the file holds. Runs none of the file's code. Throws
// InputError, which names `source`.
StoredTensors index_torch_file(std::string_view bytes, const std::string& source);

}  // namespace qat
