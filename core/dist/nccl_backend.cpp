#include <c10/cuda/CUDAFunctions.h>
#include <nccl.h>

#include <bit>
#include <cstdlib>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

#include "core/base/text.h"
#include "core/dist/backends.h"
#include "core/dist/nccl_log.h"

namespace qat {
namespace {

std::optional<std::string> fault_of(ncclComm_t communicator) {
  ncclResult_t state = ncclSuccess;
  const ncclResult_t asked = ncclCommGetAsyncError(communicator, &state);
  if (asked != ncclSuccess) state = asked;
  if (state == ncclSuccess || state == ncclInProgress) return std::nullopt;
  const std::string_view detail = trim(ncclGetLastError(communicator));
  return fmt::format("NCCL: {}{}{}", ncclGetErrorString(state), detail.empty() ? "" : ": ",
                     printable(detail));
}

}  // namespace

Connection connect_nccl(const GroupOptions& group) {
  // Our watchdog ends a failed run. libtorch's would abort each rank with a stack trace, and sees
  // nothing of a CUDA graph. A blocking wait can be neither overlapped nor captured in one.
  setenv("TORCH_NCCL_ASYNC_ERROR_HANDLING", "0", 1);
  setenv("TORCH_NCCL_ENABLE_MONITORING", "0", 1);
  setenv("TORCH_NCCL_RETHROW_CUDA_ERRORS", "0", 1);
  setenv("TORCH_NCCL_BLOCKING_WAIT", "0", 1);
  if (group.single_host) setenv("NCCL_SOCKET_IFNAME", "lo", 0);
  const auto log = group.traces_transport ? NcclLog::take_over() : nullptr;

  if (group.device.has_index()) c10::cuda::set_device(group.device.index());
  const auto options = c10d::ProcessGroupNCCL::Options::create();
  options->timeout = kBackendTimeout;
  const auto backend =
      c10::make_intrusive<c10d::ProcessGroupNCCL>(group.store, group.rank, group.size, options);
  // Otherwise the first collective makes the communicator, which a graph capture does not allow.
  backend->eagerConnectSingleDevice(at::Device(at::kCUDA, c10::cuda::current_device()));
  auto* const communicator = std::bit_cast<ncclComm_t>(backend->getCommPtr());
  return {.backend = backend,
          .transport = [log] { return log ? nccl_transports(log->text()) : std::string(); },
          .fault = [communicator] { return fault_of(communicator); }};
}

}  // namespace qat
