#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace qat {

inline constexpr int kDefaultMasterPort = 29500;

enum class Launcher : uint8_t { kNone, kSupervisor, kTorchrun, kOpenMpi, kHydra, kSlurm };

// This process's place in a run. The default is a run of one process.
struct Topology {
  int rank = 0;
  int world_size = 1;
  int local_rank = 0;
  int local_size = 1;
  std::string master_addr = "127.0.0.1";
  int master_port = 0;
  Launcher launcher = Launcher::kNone;

  // Set when torchrun's agent holds the master port; rank 0 leaves its address under this key.
  std::string agent_store_key;
  // The cores that Slurm granted this rank, or 0.
  int granted_cores = 0;
  // Sockets inherited from our supervisor, or -1: the master port, and a line to the supervisor.
  int listener_fd = -1;
  int supervisor_fd = -1;

  [[nodiscard]] bool single_host() const { return local_size == world_size; }
};

// --master-addr and --master-port. Empty and 0 mean not given.
struct MasterFlags {
  std::string addr;
  int port = 0;
};

using Environment = std::map<std::string, std::string>;

Environment process_environment();
// Empty if the variable is not set.
std::string text_of(const Environment& environment, const std::string& name);

// Nothing if no launcher started this process. Throws InputError if the launcher's variables make
// no sense, or if the ranks span hosts and nothing says where rank 0 is.
std::optional<Topology> topology_from_environment(
    const MasterFlags& flags = {}, const Environment& environment = process_environment());

// The variables from which topology_from_environment() gives a supervised rank its `topology`.
Environment supervised_environment(const Topology& topology);

// The variable in which `launcher` passes the rank.
std::string rank_variable(Launcher launcher);

// Throws InputError unless `port` is a TCP port, or 0 for the default.
void check_master_port(int port);

}  // namespace qat
