#pragma once

// Stands in for CUDA's header of this name, so that the kernels' own source compiles for the host.
// See emulator.h. The names are CUDA's.
// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier, performance-enum-size)

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "tests/kernels/emulator/emulator.h"

#define __device__
#define __global__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
// Blocks run one after another, so they can take turns with one copy.
#define __shared__ static

struct dim3 {
  dim3(unsigned x_size = 1, unsigned y_size = 1) : x(x_size), y(y_size) {}
  unsigned x;
  unsigned y;
};

// UndefinedBehaviorSanitizer then reports an access that a GPU would refuse as misaligned.
struct alignas(16) uint4 {
  uint32_t x, y, z, w;
};

struct alignas(8) uint2 {
  uint32_t x, y;
};

inline dim3 gridDim;
inline dim3 blockIdx;
#define threadIdx dim3(qat::emulator::current_thread())

inline void __syncthreads() { qat::emulator::wait_for_block(); }

inline float __shfl_xor_sync(unsigned /*whole_warp*/, float value, int distance) {
  return qat::emulator::exchange_in_warp(value, distance);
}

inline int atomicMax(int* address, int value) {
  int old = 0;
  std::memcpy(&old, address, sizeof old);
  value = std::max(old, value);
  std::memcpy(address, &value, sizeof value);
  return old;
}

template <class Integer>
Integer atomicAdd(Integer* address, Integer value) {
  return (*address += value) - value;
}

inline int __float_as_int(float value) { return std::bit_cast<int>(value); }
inline float __uint_as_float(uint32_t bits) { return std::bit_cast<float>(bits); }

enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration };
enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount };
using cudaStream_t = struct CUstream_st*;

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  cudaStream_t stream = nullptr;
};

inline const char* cudaGetErrorString(cudaError_t /*status*/) { return "invalid configuration"; }

inline cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

// So small a device that threads loop even over the tests' tensors.
inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr /*processors*/,
                                          int /*device*/) {
  *value = 3;
  return cudaSuccess;
}

template <class Kernel>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel /*kernel*/,
                                                          int /*threads*/, size_t /*shared*/) {
  *blocks = 2;
  return cudaSuccess;
}

// Full of NaN, so that reading what nothing wrote fails a comparison.
inline cudaError_t cudaMalloc(void** address, size_t bytes) {
  *address = std::memset(::operator new(bytes), 0xff, bytes);
  return cudaSuccess;
}

inline cudaError_t cudaFree(void* address) {
  ::operator delete(address);
  return cudaSuccess;
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  static_assert((sizeof(Parameters) + ...) <= 4096, "the limit on a kernel's parameters");
  gridDim = config->gridDim;
  if (gridDim.x == 0 || gridDim.y == 0 || gridDim.y > 65535) return cudaErrorInvalidConfiguration;
  for (unsigned block = 0; block < gridDim.x * gridDim.y; ++block) {
    blockIdx = {block % gridDim.x, block / gridDim.x};
    qat::emulator::run_block(config->blockDim.x, [&] { kernel(arguments...); });
  }
  return cudaSuccess;
}

// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier, performance-enum-size)
