#include "core/launch/cgroup.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>
#include <string>

#include "core/launch/kernel_file.h"

namespace qat {
namespace fs = std::filesystem;
namespace {

// Version 1 writes a number near 2^63 for no limit.
constexpr int64_t kNoMemoryLimit = int64_t{1} << 62U;

// `read` gets the folder of each of this process's groups, and whether it is of version 2. It gives
// a limit, or less than 1 for none.
std::optional<int64_t> tightest(const fs::path& root, const char* controller, const auto& read) {
  const fs::path mount = root / "sys/fs/cgroup";
  std::optional<int64_t> least;
  std::istringstream lines(kernel_file(root / "proc/self/cgroup"));
  // Each line is "ID:CONTROLLERS:PATH"; v2 lists no controllers.
  for (std::string id, controllers, path; std::getline(lines, id, ':') &&
                                          std::getline(lines, controllers, ':') &&
                                          std::getline(lines, path);) {
    const bool v2 = controllers.empty();
    if (!v2 &&
        fmt::format(",{},", controllers).find(fmt::format(",{},", controller)) == std::string::npos)
      continue;
    for (fs::path group = fs::path(path).relative_path();; group = group.parent_path()) {
      const int64_t limit = read(v2 ? mount / group : mount / controller / group, v2);
      if (limit > 0) least = std::min(limit, least.value_or(limit));
      if (group.empty()) break;
    }
  }
  return least;
}

}  // namespace

std::optional<int> cgroup_core_quota(const fs::path& root) {
  return tightest(root, "cpu", [](const fs::path& folder, bool v2) -> int64_t {
    // In microseconds. No limit reads "max" in version 2, and -1 in version 1.
    int64_t quota = 0;
    int64_t period = 0;
    std::istringstream(v2 ? kernel_file(folder / "cpu.max")
                          : kernel_file(folder / "cpu.cfs_quota_us") +
                                kernel_file(folder / "cpu.cfs_period_us")) >>
        quota >> period;
    return quota > 0 && period > 0 ? std::max<int64_t>(1, quota / period) : 0;
  });
}

std::optional<int64_t> cgroup_memory_limit(const fs::path& root) {
  return tightest(root, "memory", [](const fs::path& folder, bool v2) {
    int64_t bytes = 0;
    std::istringstream(kernel_file(folder / (v2 ? "memory.max" : "memory.limit_in_bytes"))) >>
        bytes;
    return bytes < kNoMemoryLimit ? bytes : 0;
  });
}

}  // namespace qat
