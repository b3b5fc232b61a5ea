#pragma once

// The limits of a container or a job. Paths start at `root`.

#include <cstdint>
#include <filesystem>
#include <optional>

namespace qat {

// The tightest CPU quota of this process's cgroups, in whole cores.
std::optional<int> cgroup_core_quota(const std::filesystem::path& root = "/");

// Likewise, in bytes.
std::optional<int64_t> cgroup_memory_limit(const std::filesystem::path& root = "/");

}  // namespace qat
