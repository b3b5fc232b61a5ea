#pragma once

#include <c10/core/Device.h>

#include <memory>
#include <vector>

#include "core/kernels/kernels.h"

namespace qat {

struct DeviceSettings {
  int threads = 1;
  bool tf32 = false;
  // Otherwise cuDNN times its algorithms and takes the fastest, which can differ from run to run.
  bool deterministic = false;
};

// Sets this process up to compute on `device`. Call it before any tensor is made there.
void prepare_device(c10::Device device, const DeviceSettings& settings);

std::unique_ptr<Kernels> make_fused_kernels(c10::Device device);

// Those that its fused kernels take.
std::vector<ElementType> element_types_of(c10::Device device);

// Memory that `device` can read while the host goes on: pinned for a GPU.
std::shared_ptr<void> allocate_upload_buffer(c10::Device device, size_t bytes);

}  // namespace qat
