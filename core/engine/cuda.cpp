#include "core/engine/cuda.h"

#include <ATen/Context.h>
#include <ATen/cuda/CUDAGraph.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAStream.h>
#include <fmt/format.h>
#include <glob.h>
#include <nccl.h>

#include <cstdlib>

#include "core/kernels/cuda/cuda_kernels.h"

namespace qat::cuda {
namespace {

constexpr bool kIsCuda12 = CUDART_VERSION / 1000 == 12;

struct Devices {
  cudaError_t status = cudaSuccess;
  int count = 0;
};

// Not libtorch's count, which prints a warning on a machine with an old driver or none.
const Devices& devices() {
  static const Devices found = [] {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    static_cast<void>(cudaGetLastError());
    return Devices{status, status == cudaSuccess ? count : 0};
  }();
  return found;
}

// 0 without a driver.
int driver_version() {
  int version = 0;
  static_cast<void>(cudaDriverGetVersion(&version));
  return version;
}

std::string dotted(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

bool user_hides_all_gpus() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible != nullptr && (*visible == '\0' || *visible == '-');
}

bool has_device_files() {
  glob_t found = {};
  const bool any = glob("/dev/nvidia[0-9]*", 0, nullptr, &found) == 0;
  globfree(&found);
  return any;
}

}  // namespace

bool is_built_in() { return true; }

int device_count() { return devices().count; }

int oldest_capability() { return kIsCuda12 ? kOldestOfCuda12 : 75; }

std::optional<std::string> unusable_cause() {
  const cudaError_t status = devices().status;
  if (status == cudaSuccess || user_hides_all_gpus()) return std::nullopt;
  const int driver = driver_version();
  // CUDA says the same of a host without a GPU as of one whose GPU it cannot reach.
  if (driver == 0 || status == cudaErrorStubLibrary || status == cudaErrorNoDevice) {
    if (!has_device_files()) return std::nullopt;
    if (status == cudaErrorNoDevice) {
      return "CUDA finds none of this host's GPUs. Check nvidia-smi and CUDA_VISIBLE_DEVICES";
    }
    return "NVIDIA's libcuda.so.1 is missing, or is the toolkit's stub. Install the driver, check "
           "LD_LIBRARY_PATH and, in Docker, pass --gpus";
  }
  if (status == cudaErrorInsufficientDriver) {
    return fmt::format(
        "NVIDIA's driver is too old: it runs CUDA {}, and this build has CUDA {}. Install driver "
        "{} or later{}",
        dotted(driver), dotted(CUDART_VERSION), kIsCuda12 ? 525 : 580,
        driver / 1000 == 12 ? ", or build with ./run build --cuda12" : "");
  }
  return fmt::format("CUDA cannot start: {} ({}). Check the driver with nvidia-smi",
                     cudaGetErrorString(status), cudaGetErrorName(status));
}

DeviceFacts facts_of(c10::Device device) {
  cudaDeviceProp properties = {};
  C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, device.index()));
  return {properties.name, 10 * properties.major + properties.minor, properties.totalGlobalMem};
}

std::string versions() {
  const int driver = driver_version();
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
