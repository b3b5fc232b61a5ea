#include "core/launch/cores.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "core/base/files.h"
#include "core/launch/cgroup.h"
#include "tests/support/temporary_folder.h"

namespace qat {
namespace {

using Catch::Matchers::ContainsSubstring;

Topology one_of_four(Launcher launcher) {
  return {.world_size = 4, .local_size = 4, .launcher = launcher};
}

TEST_CASE("a rank gets its share of the host, within its own mask") {
  Topology topology = one_of_four(Launcher::kOpenMpi);
  CHECK(cores_for_rank(topology, {.own = 32, .launcher = 32}) == 8);
  CHECK(cores_for_rank(topology, {.own = 16, .launcher = 32}) == 8);  // Pinned to a shared socket.
  CHECK(cores_for_rank(topology, {.own = 2, .launcher = 32}) == 2);
  CHECK(cores_for_rank(topology, {.own = 32, .launcher = 32, .quota = 12}) == 3);
  CHECK(cores_for_rank(topology, {.own = 2, .launcher = 2}) == 1);
  topology.granted_cores = 5;
  CHECK(cores_for_rank(topology, {.own = 20, .launcher = 64}) == 5);
}

TEST_CASE("pinning is worth a warning only if the host has more to give") {
  const Topology mpi = one_of_four(Launcher::kOpenMpi);
  const CoreLimits pinned = {.own = 1, .launcher = 32};
  CHECK_THAT(pinning_warning(mpi, 4, pinned).value_or(""), ContainsSubstring("--bind-to none"));
  CHECK_THAT(pinning_warning(one_of_four(Launcher::kSlurm), 4, pinned).value_or(""),
             ContainsSubstring("--cpus-per-task"));
  CHECK_FALSE(pinning_warning(mpi, 1, pinned));
  CHECK_FALSE(pinning_warning(mpi, 4, {.own = 1, .launcher = 4}));
  CHECK_FALSE(pinning_warning(mpi, 4, {.own = 1, .launcher = 32, .quota = 4}));
}

TEST_CASE("shares of cores are equal and apart, unless there are too few") {
  const std::vector<int> cores = {0, 4, 1, 5, 2};
  CHECK(share_of_cores(cores, 0, 2) == std::vector{0, 4});
  CHECK(share_of_cores(cores, 1, 2) == std::vector{1, 5});
  CHECK(share_of_cores(cores, 5, 6) == cores);
}

TEST_CASE("the tightest cgroup limit counts") {
  const testing::TemporaryFolder root;
  const auto write = [&](const char* path, const char* text) {
    make_folder((root / path).parent_path());
    write_file_atomically(root / path, text);
  };
  CHECK_FALSE(cgroup_core_quota(root.path()));
  SECTION("version 2") {
    write("proc/self/cgroup", "0::/pod/job\n");
    write("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
    CHECK_FALSE(cgroup_core_quota(root.path()));
    write("sys/fs/cgroup/pod/cpu.max", "350000 100000\n");
    write("sys/fs/cgroup/cpu.max", "800000 100000\n");
    CHECK(cgroup_core_quota(root.path()) == 3);
    write("sys/fs/cgroup/pod/job/memory.max", "max\n");
    CHECK_FALSE(cgroup_memory_limit(root.path()));
    write("sys/fs/cgroup/pod/memory.max", "8589934592\n");
    write("sys/fs/cgroup/memory.max", "17179869184\n");
    CHECK(cgroup_memory_limit(root.path()) == 8589934592);
  }
  SECTION("version 1, in a container that sees only its own group") {
    write("proc/self/cgroup", "4:memory:/docker/abc\n3:cpuset:/\n2:cpu,cpuacct:/docker/abc\n");
    write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
    write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    CHECK(cgroup_core_quota(root.path()) == 1);
    write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    CHECK_FALSE(cgroup_memory_limit(root.path()));
    write("sys/fs/cgroup/memory/memory.limit_in_bytes", "1073741824\n");
    CHECK(cgroup_memory_limit(root.path()) == 1073741824);
  }
}

}  // namespace
}  // namespace qat
