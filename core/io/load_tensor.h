#pragma once

#include <ATen/core/Tensor.h>

#include "core/io/tensor_files/stored_tensor.h"

namespace qat {

// A contiguous copy on the CPU.
at::Tensor load_tensor(const StoredTensor& stored);

}  // namespace qat
