#include "core/launch/slurm.h"

#include <charconv>
#include <sstream>
#include <string_view>

namespace qat {

std::string first_slurm_host(const std::string& node_list) {
  std::string host;
  for (size_t at = 0; at < node_list.size() && node_list[at] != ','; ++at) {
    if (node_list[at] != '[') {
      host += node_list[at];
      continue;
    }
    host += node_list.substr(at + 1, node_list.find_first_of("-,]", at) - at - 1);
    at = node_list.find(']', at);
    if (at == std::string::npos) break;
  }
  return host;
}

std::optional<int> slurm_tasks_on_node(const std::string& counts, int node) {
  std::istringstream entries(counts);
  for (std::string entry; std::getline(entries, entry, ',');) {
    const char* const end = entry.data() + entry.size();
    int tasks = 0;
    int nodes = 1;
    const char* const rest = std::from_chars(entry.data(), end, tasks).ptr;
    if (tasks <= 0) return std::nullopt;
    if (std::string_view(rest, end).starts_with("(x")) std::from_chars(rest + 2, end, nodes);
    if (node < nodes) return tasks;
    node -= nodes;
  }
  return std::nullopt;
}

}  // namespace qat
