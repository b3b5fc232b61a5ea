#include <torch/version.h>

#include "cmd/launch.h"
#include "core/backends/backend.h"
#include "core/base/error.h"
#include "core/dist/collective_check.h"
#include "core/engine/cuda.h"
#include "core/engine/device.h"
#include "core/kernels/cpu/cpu_kernels.h"
#include "core/kernels/element_type.h"
#include "core/launch/activity.h"
#include "core/selfcheck/kernel_check.h"
#include "data/codecs/decode.h"

namespace qat {
namespace {

void print_installation(int cores) {
  fmt::print("qat-train     {}\n", QAT_VERSION);
  fmt::print("libtorch      {}\n", TORCH_VERSION);
  for (const auto& [name, version] : runtime_libraries()) fmt::print("{:<13} {}\n", name, version);
  fmt::print("OpenCV        {}\n", opencv_version());
  fmt::print("CUDA          {}\n", cuda::versions());
  fmt::print("cpu           {} cores a rank, {}\n", cores, name_of(best_instruction_set()));
  for (int index = 0; index < cuda::device_count(); ++index) {
    const cuda::DeviceFacts facts =
        cuda::facts_of({at::kCUDA, static_cast<at::DeviceIndex>(index)});
    fmt::print("cuda:{:<8} {}, sm_{}, {:.0f} GB\n", index, facts.name, facts.compute_capability,
               static_cast<double>(facts.memory_bytes) / 1e9);
  }
  fmt::print("\n");
  std::fflush(stdout);
}

// Returns the lines to print, and clears `healthy` if a check fails.
std::string examine(const Rank& rank, bool& healthy) {
  std::string lines;
  const auto note = [&](bool passed, const std::string& what) {
    healthy = healthy && passed;
    lines += fmt::format("{:<6} {} {}\n", passed ? "ok" : "FAILED", rank.device.str(), what);
  };
  prepare_device(rank.device, {.threads = rank.cores});
  const std::unique_ptr<Kernels> kernels = make_fused_kernels(rank.device);
  for (const ElementType type : element_types_of(rank.device)) {
    report_activity("checking the kernels");
    for (const CheckResult& result :
         check_kernels(*kernels, rank.device, type, thorough_check_sizes())) {
      note(result.mismatches.empty(),
           fmt::format("{} {}, {} comparisons", name_of(type), result.kernel, result.comparisons));
      for (const std::string& mismatch : result.mismatches) note(false, mismatch);
    }
  }
  note(collectives_work(rank.group, rank.device),
       fmt::format("{} collectives, as rank {} of {}", rank.device.is_cuda() ? "NCCL" : "Gloo",
                   rank.group.rank(), rank.group.size()));
  if (rank.group.size() > 1) {
    const double bandwidth = all_reduce_bandwidth(rank.group, rank.device);
    const std::string transport = rank.group.transport();
    note(true, fmt::format("all-reduce at {:.2f} GB/s, over {}", bandwidth / 1e9,
                           transport.empty() ? "what NCCL_DEBUG=INFO shows" : transport));
  }
  return lines;
}

}  // namespace

int run_doctor(const LaunchArguments& arguments) {
  return launch(arguments, {.uses_all_gpus = true, .examines_backend = true}, [](const Rank& rank) {
    if (rank.group.rank() == 0) print_installation(rank.cores);
    bool healthy = true;
    for (const std::string& lines : rank.group.all_gather(examine(rank, healthy))) {
      if (rank.group.rank() == 0) fmt::print("{}", lines);
    }
    return healthy ? 0 : kExitFailure;
  });
}

}  // namespace qat
