#pragma once

// All that the rest of the program asks of CUDA. A build without it links no_cuda.cpp.

#include <c10/core/Device.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "core/kernels/kernels.h"

namespace qat::cuda {

bool is_built_in();

// 0 without a driver, too.
int device_count();
// Why this host's GPUs cannot be used, with the remedy. Nothing if they can, or if it has none.
std::optional<std::string> unusable_cause();

// The compute capability of the oldest GPUs that this build runs on.
int oldest_capability();
inline constexpr int kOldestOfCuda12 = 70;

struct DeviceFacts {
  std::string name;
  int compute_capability = 0;  // 90 for sm_90.
  size_t memory_bytes = 0;
};

DeviceFacts facts_of(c10::Device device);

// The versions of CUDA and its libraries, for people.
std::string versions();

// Makes `device` the current one, on a stream that a graph can capture.
void select(c10::Device device);

// They launch on the stream that is current at each call.
std::unique_ptr<Kernels> make_kernels();

// An error of the device is left for the next launch to report.
void wait_for_stream();

// Records what `work` launches, without running it, and returns a function that replays it.
std::function<void()> capture(const std::function<void()>& work);

// The most memory that tensors have held at once.
size_t peak_memory_bytes(c10::Device device);

}  // namespace qat::cuda
