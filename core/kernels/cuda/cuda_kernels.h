#pragma once

#include <functional>
#include <memory>

#include "core/kernels/kernels.h"

struct CUstream_st;

namespace qat {

// For the current device. Kernels launch on the stream that `current_stream` gives at each call,
// and neither wait for the device nor allocate. Calls must not overlap: they share one scratch
// buffer. Sums are taken in a fixed order, so results repeat bit for bit on the same model of GPU.
std::unique_ptr<Kernels> make_cuda_kernels(std::function<CUstream_st*()> current_stream);

}  // namespace qat
