#include "core/launch/cores.h"

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <tuple>

#include "core/launch/cgroup.h"
#include "core/launch/kernel_file.h"

namespace qat {
namespace fs = std::filesystem;
namespace {

std::vector<int> affinity_of(pid_t process) {
  cpu_set_t mask;
  std::vector<int> cores;
  if (sched_getaffinity(process, sizeof mask, &mask) != 0) return cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &mask)) cores.push_back(core);
  }
  return cores;
}

// The nearest ancestor that lacks the rank's variable; those that have it are wrapper scripts.
pid_t launcher_process(Launcher launcher) {
  const std::string entry = '\0' + rank_variable(launcher) + '=';
  pid_t process = getppid();
  while (('\0' + kernel_file(fmt::format("/proc/{}/environ", process))).find(entry) !=
         std::string::npos) {
    process = static_cast<pid_t>(process_status(std::to_string(process), "PPid"));
  }
  return process;
}

int fair_share(const Topology& topology, const CoreLimits& limits) {
  return std::min(limits.launcher, limits.quota.value_or(limits.launcher)) / topology.local_size;
}

const char* pinning_remedy(Launcher launcher) {
  if (launcher == Launcher::kOpenMpi) return "Give mpirun --bind-to none";
  if (launcher == Launcher::kHydra) return "Give mpiexec -bind-to none";
  if (launcher == Launcher::kSlurm) return "Raise srun's --cpus-per-task";
  return "Start it without pinning";
}

}  // namespace

CoreLimits measure_core_limits(const Topology& topology) {
  const int own = std::max(1, static_cast<int>(affinity_of(getpid()).size()));
  CoreLimits limits = {.own = own, .launcher = own, .quota = cgroup_core_quota()};
  if (topology.launcher != Launcher::kNone) {
    const size_t shared = affinity_of(launcher_process(topology.launcher)).size();
    limits.launcher = std::max(own, static_cast<int>(shared));
  }
  return limits;
}

int cores_for_rank(const Topology& topology) {
  return cores_for_rank(topology, measure_core_limits(topology));
}

int cores_for_rank(const Topology& topology, const CoreLimits& limits) {
  const int share =
      topology.granted_cores > 0 ? topology.granted_cores : fair_share(topology, limits);
  return std::clamp(share, 1, limits.own);
}

std::optional<std::string> pinning_warning(const Topology& topology, int wanted_cores) {
  return pinning_warning(topology, wanted_cores, measure_core_limits(topology));
}

std::optional<std::string> pinning_warning(const Topology& topology, int wanted_cores,
                                           const CoreLimits& limits) {
  const int share = fair_share(topology, limits);
  if (limits.own >= std::min(wanted_cores, share)) return std::nullopt;
  return fmt::format(
      "the launcher pinned rank {} to {} core{}, but it could use {}, and this host has {} for "
      "each rank. {}",
      topology.rank, limits.own, limits.own == 1 ? "" : "s", wanted_cores, share,
      pinning_remedy(topology.launcher));
}

std::vector<int> allowed_cores() {
  std::vector<std::tuple<int, int, int>> places;
  for (const int core : affinity_of(getpid())) {
    const fs::path folder = fmt::format("/sys/devices/system/cpu/cpu{}/topology", core);
    int package = 0;
    int first_sibling = core;
    std::ifstream(folder / "physical_package_id") >> package;
    std::ifstream(folder / "thread_siblings_list") >> first_sibling;
    places.emplace_back(package, first_sibling, core);
  }
  std::ranges::sort(places);
  std::vector<int> cores(places.size());
  std::ranges::transform(places, cores.begin(), [](auto place) { return std::get<2>(place); });
  return cores;
}

std::vector<int> share_of_cores(const std::vector<int>& cores, int index, int ranks) {
  // Spare cores stay idle: the slowest rank sets the pace.
  const std::ptrdiff_t share = std::ssize(cores) / ranks;
  if (share == 0) return cores;
  return {cores.begin() + index * share, cores.begin() + (index + 1) * share};
}

}  // namespace qat
