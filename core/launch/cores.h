#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/launch/topology.h"

namespace qat {

// What limits the cores of a rank.
struct CoreLimits {
  int own = 1;               // In this process's affinity mask.
  int launcher = 1;          // In the launcher's, which all local ranks share.
  std::optional<int> quota;  // The cgroup's, which they share too.
};

CoreLimits measure_core_limits(const Topology& topology);

// How many threads this rank can keep busy; at least 1.
int cores_for_rank(const Topology& topology);
int cores_for_rank(const Topology& topology, const CoreLimits& limits);

// A warning if the launcher pinned this rank to fewer than `wanted_cores` and could give it more.
std::optional<std::string> pinning_warning(const Topology& topology, int wanted_cores);
std::optional<std::string> pinning_warning(const Topology& topology, int wanted_cores,
                                           const CoreLimits& limits);

// The cores this process may run on, with the hardware threads of a physical core side by side.
std::vector<int> allowed_cores();

// An equal share of `cores` for one of `ranks`, or all of them if there are too few to go round.
std::vector<int> share_of_cores(const std::vector<int>& cores, int index, int ranks);

}  // namespace qat
