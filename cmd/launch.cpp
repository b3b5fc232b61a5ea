#include "cmd/launch.h"

#include <c10/util/Exception.h>

#include <new>

#include "core/base/error.h"
#include "core/engine/cuda.h"
#include "core/launch/cores.h"
#include "core/launch/stop_signal.h"
#include "core/launch/supervisor.h"

namespace qat {
namespace {

constexpr const char* kSlurmGpuRemedy =
    "Each task sees one GPU, which it may share with another task or be unable to link to theirs. "
    "Ask Slurm for as many --gpus-per-node as tasks, and leave out --gpus-per-task";

void require_gpus(int ranks) {
  if (ranks <= cuda::device_count()) return;
  throw InputError(
      "{} ranks on this host need a GPU each, and {} are visible. Start at most {} here, check "
      "CUDA_VISIBLE_DEVICES, or use --device cpu",
      ranks, cuda::device_count(), cuda::device_count());
}

// With --gpus-per-task=1, Slurm shows each rank only the GPU that is its own.
bool slurm_shows_one_gpu(const Topology& topology) {
  return topology.launcher == Launcher::kSlurm && topology.local_size > 1 &&
         cuda::device_count() == 1;
}

at::Device gpu_of(const Topology& topology) {
  const bool shown_own = slurm_shows_one_gpu(topology);
  if (!shown_own) require_gpus(topology.local_size);
  const at::Device device(at::kCUDA,
                          static_cast<at::DeviceIndex>(shown_own ? 0 : topology.local_rank));
  if (const cuda::DeviceFacts facts = cuda::facts_of(device);
      facts.compute_capability < cuda::oldest_capability()) {
    const char* remedy = facts.compute_capability >= cuda::kOldestOfCuda12
                             ? "Build with ./run build --cuda12, choose other GPUs"
                             : "Choose other GPUs";
    throw InputError(
        "{} is sm_{}, and this build needs sm_{} or later. {} with CUDA_VISIBLE_DEVICES, or use "
        "--device cpu",
        facts.name, facts.compute_capability, cuda::oldest_capability(), remedy);
  }
  return device;
}

int explaining_memory(at::Device device, const std::function<int()>& body) {
  const auto exhausted = [](const std::string& memory) {
    return RunError(
        "{} is out of memory. Use a smaller batch: lower data.batch_size and raise "
        "training.accumulation to match, or lower data.eval_batch_size",
        memory);
  };
  try {
    return body();
  } catch (const c10::OutOfMemoryError&) {
    throw exhausted(device.str());
  } catch (const std::bad_alloc&) {
    throw exhausted("the host");
  } catch (const c10::Error& error) {
    // Only the GPU's caching allocator has an exception type of its own.
    const std::string_view message = error.what_without_backtrace();
    if (message.find("can't allocate memory") != message.npos) throw exhausted("the host");
    if (message.find("out of memory") != message.npos) throw exhausted(device.str());
    throw;
  }
}

}  // namespace

bool wants_cuda(const std::string& device) {
  if (device == "cpu") return false;
  if (const std::optional<std::string> cause = cuda::unusable_cause()) {
    throw InputError("the GPU cannot be used: {}; or use --device cpu", *cause);
  }
  if (cuda::device_count() > 0 || device != "cuda") return cuda::device_count() > 0;
  if (!cuda::is_built_in()) {
    throw InputError(
        "--device cuda: this qat-train was built without CUDA. Use build-cuda/qat-train from "
        "./run build --cuda, or --device cpu");
  }
  throw InputError(
      "--device cuda: no GPU is visible. Check nvidia-smi, "
      "CUDA_VISIBLE_DEVICES and, in Docker, --gpus; or use --device cpu");
}

at::Device single_device(const std::string& device) {
  return wants_cuda(device) ? gpu_of({}) : at::kCPU;
}

int launch(const LaunchArguments& arguments, const LaunchPolicy& policy,
           const std::function<int(const Rank&)>& body) {
  const bool on_gpu = wants_cuda(arguments.device);
  std::optional<Topology> given =
      topology_from_environment({arguments.master_addr, arguments.master_port});
  // A launcher may start one task on each host, and leave that host's ranks to our own flags.
  const bool flags_ask_for_ranks = arguments.nproc > 1 || arguments.nnodes > 1;
  if (given && given->launcher != Launcher::kSupervisor && flags_ask_for_ranks) {
    if (given->world_size != 1 && given->world_size != arguments.nnodes) {
      throw InputError(
          "a launcher has already started {} ranks ({} is set). Leave out --nproc and --nnodes",
          given->world_size, rank_variable(given->launcher));
    }
    given.reset();
  }
  const int automatic = on_gpu && policy.uses_all_gpus ? cuda::device_count() : 1;
  const int nproc = arguments.nproc > 0 ? arguments.nproc : automatic;
  // Slurm shows a job's only task the GPUs that it has granted.
  if (given && given->launcher == Launcher::kSlurm && given->world_size == 1 && nproc > 1)
    given.reset();
  if (!given) {
    if (on_gpu) require_gpus(nproc);
    if (nproc > 1 || arguments.nnodes > 1 || arguments.node_rank != 0) {
      return supervise_ranks({nproc, arguments.nnodes, arguments.node_rank, arguments.master_addr,
                              arguments.master_port, policy.timeout_s},
                             arguments.argv);
    }
  }

  install_stop_handlers();
  const Topology topology = given.value_or(Topology());
  const at::Device device = on_gpu ? gpu_of(topology) : at::Device(at::kCPU);
  const JobOptions options = {
      .device = device,
      .timeout_s = policy.timeout_s,
      .on_failure = topology.rank == 0 ? policy.on_failure : nullptr,
      .examines_backend = policy.examines_backend,
      .collective_remedy = on_gpu && slurm_shows_one_gpu(topology) ? kSlurmGpuRemedy : ""};
  return run_as_rank(topology, options, [&](Group& group) {
    try {
      return explaining_memory(
          device, [&] { return body({group, topology, device, cores_for_rank(topology)}); });
    } catch (const Stopped& stopped) {
      return kExitSignalBase + stopped.signal;
    }
  });
}

}  // namespace qat
