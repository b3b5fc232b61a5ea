#pragma once

#include <optional>
#include <string>

namespace qat {

// "node007" for "node[007-015,021],host2".
std::string first_slurm_host(const std::string& node_list);

// The tasks on node number `node`, from counts such as "4(x2),3". Nothing if they do not say.
std::optional<int> slurm_tasks_on_node(const std::string& counts, int node);

}  // namespace qat
