#pragma once

#include <c10/core/Device.h>

#include <memory>

#include "core/kernels/kernels.h"

namespace qat {

// Every operator as plain ATen calls, for memory on `device`. It shares only the formulas of
// quant/grid.h with the fast kernels. It waits for the device, so a CUDA graph cannot capture it.
std::unique_ptr<Kernels> make_reference_kernels(c10::Device device);

}  // namespace qat
