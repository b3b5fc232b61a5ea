#pragma once

#include <memory>

#include "core/kernels/cuda/context.cuh"
#include "core/kernels/window_kernels.h"

namespace qat::gpu {

// `context` must outlive the result.
std::unique_ptr<WindowKernels> make_window_kernels(const Context& context);

}  // namespace qat::gpu
