#include <c10/cuda/CUDAFunctions.h>

#include <cstdlib>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

#include "core/dist/backends.h"

namespace qat {

c10::intrusive_ptr<c10d::Backend> make_nccl_backend(const c10::intrusive_ptr<c10d::Store>& store,
                                                    const GroupOptions& group) {
  // Our watchdog ends a failed run. libtorch's would abort each rank with a stack trace, and a
  // blocking wait can be neither overlapped nor captured in a CUDA graph.
  setenv("TORCH_NCCL_ASYNC_ERROR_HANDLING", "0", 1);
  setenv("TORCH_NCCL_ENABLE_MONITORING", "0", 1);
  setenv("TORCH_NCCL_RETHROW_CUDA_ERRORS", "0", 1);
  setenv("TORCH_NCCL_BLOCKING_WAIT", "0", 1);
  if (group.single_host) setenv("NCCL_SOCKET_IFNAME", "lo", 1);

  if (group.device.has_index()) c10::cuda::set_device(group.device.index());
  const auto options = c10d::ProcessGroupNCCL::Options::create();
  options->timeout = kBackendTimeout;
  auto backend =
      c10::make_intrusive<c10d::ProcessGroupNCCL>(store, group.rank, group.size, options);
  // Otherwise the first collective makes the communicator, which a graph capture does not allow.
  backend->eagerConnectSingleDevice(at::Device(at::kCUDA, c10::cuda::current_device()));
  return backend;
}

}  // namespace qat
