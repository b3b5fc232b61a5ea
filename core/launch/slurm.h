#pragma once

#include <optional>
#include <string>

#include "core/launch/topology.h"

namespace qat {

// "node007" for "node[007-015,021],host2".
std::string first_slurm_host(const std::string& node_list);

// The tasks on node number `node`, from counts such as "4(x2),3". Nothing if they do not say.
std::optional<int> slurm_tasks_on_node(const std::string& counts, int node);

// Whether this process is a task of a job step, or runs on behalf of one. A step's variables also
// reach what is typed into its shell, and any batch script that is submitted from there.
bool is_slurm_task(const Environment& environment);

// The node's name if that is a host's, or else the address that scontrol has for it. Throws
// InputError if there is neither.
std::string slurm_node_address(const std::string& node);

}  // namespace qat
