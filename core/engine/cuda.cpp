#include "core/engine/cuda.h"

#include <ATen/Context.h>
#include <ATen/cuda/CUDAGraph.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAStream.h>
#include <fmt/format.h>
#include <nccl.h>

#include "core/kernels/cuda/cuda_kernels.h"

namespace qat::cuda {

bool is_built_in() { return true; }

// Not libtorch's count, which prints a warning on a machine with an old driver or none.
int device_count() {
  static const int count = [] {
    int found = 0;
    if (cudaGetDeviceCount(&found) == cudaSuccess) return found;
    static_cast<void>(cudaGetLastError());
    return 0;
  }();
  return count;
}

DeviceFacts facts_of(c10::Device device) {
  cudaDeviceProp properties = {};
  C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, device.index()));
  return {properties.name, 10 * properties.major + properties.minor, properties.totalGlobalMem};
}

std::string versions() {
  const auto dotted = [](int version) {
    return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
  };
  int driver = 0;
  static_cast<void>(cudaDriverGetVersion(&driver));
  const int64_t cudnn = at::detail::getCUDAHooks().versionCuDNN();
  return fmt::format("runtime {}, driver {}, cuDNN {}.{}, NCCL {}.{}", dotted(CUDART_VERSION),
                     driver > 0 ? dotted(driver) : "none", cudnn / 10000, cudnn % 10000 / 100,
                     NCCL_MAJOR, NCCL_MINOR);
}

void select(c10::Device device) {
  at::globalContext().lazyInitDevice(at::kCUDA);
  c10::cuda::set_device(device.index());
  c10::cuda::device_synchronize();
  c10::cuda::setCurrentCUDAStream(c10::cuda::getStreamFromPool(false, device.index()));
}

std::unique_ptr<Kernels> make_kernels() {
  return make_cuda_kernels([] { return c10::cuda::getCurrentCUDAStream().stream(); });
}

void wait_for_stream() {
  static_cast<void>(cudaStreamSynchronize(c10::cuda::getCurrentCUDAStream().stream()));
}

std::function<void()> capture(const std::function<void()>& work) {
  // A graph has a memory pool of its own, and cannot use what the steps before it left cached.
  c10::cuda::device_synchronize();
  c10::cuda::CUDACachingAllocator::emptyCache();
  const auto graph = std::make_shared<at::cuda::CUDAGraph>();
  // Thread-local, since NCCL's watchdog thread goes on querying events.
  graph->capture_begin({0, 0}, cudaStreamCaptureModeThreadLocal);
  try {
    work();
  } catch (...) {
    // Until the capture ends, every clean-up on the way out would fail and hide the cause.
    try {
      graph->capture_end();
    } catch (const c10::Error&) {
      static_cast<void>(cudaGetLastError());
    }
    throw;
  }
  graph->capture_end();
  return [graph] { graph->replay(); };
}

size_t peak_memory_bytes(c10::Device device) {
  return c10::cuda::CUDACachingAllocator::getDeviceStats(device.index()).allocated_bytes[0].peak;
}

}  // namespace qat::cuda
