#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstdint>
#include <stdexcept>
#include <string>

#include "core/kernels/arguments.h"

namespace qat::gpu {

inline constexpr int kThreads = 256;
inline constexpr int kWarpLanes = 32;
inline constexpr int kWarps = kThreads / kWarpLanes;
inline constexpr unsigned kWholeWarp = 0xffffffffU;

inline void check(cudaError_t status) {
  if (status != cudaSuccess)
    throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
}

inline unsigned divide_up(int64_t count, int64_t size) {
  return static_cast<unsigned>((count + size - 1) / size);
}

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), dim3 blocks, cudaStream_t stream,
            const Arguments&... arguments) {
  cudaLaunchConfig_t config = {};
  config.gridDim = blocks;
  config.blockDim = dim3(kThreads);
  config.stream = stream;
  check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

inline int processor_count() {
  int device = 0;
  int count = 0;
  check(cudaGetDevice(&device));
  check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device));
  return count;
}

// How many blocks of a kernel the device runs at once. A process uses one device.
template <auto kKernel>
int resident_blocks() {
  static const int blocks = [] {
    int per_processor = 0;
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_processor, kKernel, kThreads, 0));
    return per_processor * processor_count();
  }();
  return blocks;
}

// Calls use(T()) with the C++ type of `type`.
template <class Use>
void with_element(ElementType type, const Use& use) {
  switch (type) {
    case ElementType::kFloat32:
      return use(float());
    case ElementType::kBFloat16:
      return use(__nv_bfloat16());
    case ElementType::kFloat16:
      return use(__half());
  }
}

// Every lane gets the result.
template <class Combine>
__device__ __forceinline__ float across_warp(float value, Combine combine) {
#pragma unroll
  for (int distance = kWarpLanes / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kWholeWarp, value, distance));
  }
  return value;
}

__device__ __forceinline__ float warp_max(float value) {
  return across_warp(value, [](float a, float b) { return larger(a, b); });
}

__device__ __forceinline__ float warp_sum(float value) {
  return across_warp(value, [](float a, float b) { return a + b; });
}

}  // namespace qat::gpu
