#pragma once

#include <string>
#include <vector>

namespace qat {

struct LaunchOptions {
  int nproc = 1;  // The same on every host.
  int nnodes = 1;
  int node_rank = 0;
  std::string master_addr;
  int master_port = 0;  // 0: any free port on one host, kDefaultMasterPort on several.
  double timeout_s = 600;
};

// Runs this executable once for each local rank, with `argv` (argv[0] included), and returns the
// run's exit code. Each rank finds its place with topology_from_environment(), and must call
// install_stop_handlers(). No rank outlives the calling thread. Throws InputError for bad options.
int supervise_ranks(const LaunchOptions& options, const std::vector<std::string>& argv);

}  // namespace qat
