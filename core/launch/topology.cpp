#include "core/launch/topology.h"

#include <sys/socket.h>
#include <unistd.h>

#include <string_view>

#include "core/base/digest.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/launch/slurm.h"

namespace qat {
namespace {

constexpr int kHighestPort = 65535;
// Below Linux's ephemeral ports, which any outgoing connection might hold, torchrun's 29500, and
// 28028, where NCCL listens.
constexpr int kFirstJobPort = 20000;
constexpr int kJobPorts = 8000;

// A launcher's variables, in the order of Topology's fields.
struct Variables {
  const char* rank;
  const char* world_size;
  const char* local_rank;
  const char* local_size;
};

constexpr Variables kSupervisorVariables = {"QAT_RANK", "QAT_WORLD_SIZE", "QAT_LOCAL_RANK",
                                            "QAT_LOCAL_SIZE"};
constexpr Variables kTorchrunVariables = {"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"};
constexpr Variables kOpenMpiVariables = {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                                         "OMPI_COMM_WORLD_LOCAL_RANK",
                                         "OMPI_COMM_WORLD_LOCAL_SIZE"};
constexpr Variables kHydraVariables = {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID",
                                       "MPI_LOCALNRANKS"};

int number_of(const Environment& environment, const std::string& name,
              std::optional<int> fallback = std::nullopt) {
  const std::string text = text_of(environment, name);
  if (text.empty()) {
    if (fallback) return *fallback;
    throw InputError("the launcher's variables lack {}. Set it, or start with --nproc", name);
  }
  if (const std::optional<int> number = to_number<int>(text)) return *number;
  throw InputError("the variable {} is '{}', but must be a whole number", name, text);
}

// Inner launchers come first, since they inherit the variables of outer ones.
Launcher detect_launcher(const Environment& environment) {
  const auto has = [&](const char* name) { return !text_of(environment, name).empty(); };
  if (has(kSupervisorVariables.rank)) return Launcher::kSupervisor;
  if (has(kTorchrunVariables.rank) && has(kTorchrunVariables.world_size)) {
    return Launcher::kTorchrun;
  }
  if (has(kOpenMpiVariables.rank)) return Launcher::kOpenMpi;
  // Not PMI_RANK, which srun can set too.
  if (has(kHydraVariables.local_rank)) return Launcher::kHydra;
  if (is_slurm_task(environment)) return Launcher::kSlurm;
  return Launcher::kNone;
}

Topology read_ranks(const Environment& environment, const Variables& variables) {
  return {.rank = number_of(environment, variables.rank),
          .world_size = number_of(environment, variables.world_size),
          .local_rank = number_of(environment, variables.local_rank),
          .local_size = number_of(environment, variables.local_size)};
}

Topology read_supervisor(const Environment& environment) {
  Topology topology = read_ranks(environment, kSupervisorVariables);
  topology.listener_fd = number_of(environment, "QAT_LISTENER_FD", -1);
  topology.supervisor_fd = number_of(environment, "QAT_SUPERVISOR_FD", -1);
  return topology;
}

Topology read_torchrun(Environment environment) {
  // Schedulers that imitate torchrun with one process a host leave these out.
  if (environment.emplace(kTorchrunVariables.local_rank, "0").second) {
    environment.emplace(kTorchrunVariables.local_size, "1");
  }
  Topology topology = read_ranks(environment, kTorchrunVariables);
  if (text_of(environment, "TORCHELASTIC_USE_AGENT_STORE") == "True") {
    // The agent's store keeps its keys when it restarts the ranks.
    topology.agent_store_key = fmt::format("qat-train/{}/coordinator",
                                           number_of(environment, "TORCHELASTIC_RESTART_COUNT", 0));
  }
  return topology;
}

Topology read_slurm(const Environment& environment) {
  const auto of_step = [&](const char* step_name, const char* job_name) {
    return environment.contains(step_name) ? step_name : job_name;
  };
  const char* const counts = of_step("SLURM_STEP_TASKS_PER_NODE", "SLURM_TASKS_PER_NODE");
  const int node = number_of(environment, "SLURM_NODEID");
  const auto local_size = slurm_tasks_on_node(text_of(environment, counts), node);
  if (!local_size) {
    throw InputError("the variable {} is '{}', which gives no task count for node {}", counts,
                     text_of(environment, counts), node);
  }
  return {.rank = number_of(environment, "SLURM_PROCID"),
          .world_size = number_of(environment, of_step("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS")),
          .local_rank = number_of(environment, "SLURM_LOCALID"),
          .local_size = *local_size,
          .granted_cores = number_of(environment, "SLURM_CPUS_PER_TASK", 0)};
}

Topology read_launcher(Launcher launcher, const Environment& environment) {
  if (launcher == Launcher::kSupervisor) return read_supervisor(environment);
  if (launcher == Launcher::kTorchrun) return read_torchrun(environment);
  if (launcher == Launcher::kSlurm) return read_slurm(environment);
  return read_ranks(environment,
                    launcher == Launcher::kOpenMpi ? kOpenMpiVariables : kHydraVariables);
}

void check_ranks(const Topology& topology) {
  if (topology.rank < 0 || topology.rank >= topology.world_size || topology.local_rank < 0 ||
      topology.local_rank >= topology.local_size || topology.local_size > topology.world_size) {
    throw InputError(
        "the launcher's variables make this rank {} of {}, and {} of {} on its host, which cannot "
        "be. Check {} and its companions",
        topology.rank, topology.world_size, topology.local_rank, topology.local_size,
        rank_variable(topology.launcher));
  }
}

// Hydra passes no job id, but all local ranks hold a socket to the same proxy process.
std::string hydra_proxy(const Environment& environment) {
  ucred peer = {};
  socklen_t size = sizeof peer;
  const int socket = number_of(environment, "PMI_FD", -1);
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 ? std::to_string(peer.pid)
                                                                        : "";
}

// A port of the job's own where jobs are likely to share a host; elsewhere a predictable one.
int default_port(const Topology& topology, const Environment& environment) {
  std::string job;
  if (topology.launcher == Launcher::kSlurm) {
    job = text_of(environment, "SLURM_JOB_ID") + "." + text_of(environment, "SLURM_STEP_ID");
  } else if (topology.launcher == Launcher::kOpenMpi && topology.single_host()) {
    job = text_of(environment, "PMIX_NAMESPACE") + text_of(environment, "OMPI_MCA_ess_base_jobid");
  } else if (topology.launcher == Launcher::kHydra && topology.single_host()) {
    job = hydra_proxy(environment);
  }
  if (job.empty()) return kDefaultMasterPort;
  return kFirstJobPort +
         static_cast<int>(std::stoull(Digest().add(job).hex(), nullptr, 16) % kJobPorts);
}

std::string default_address(const Topology& topology, const Environment& environment) {
  if (topology.single_host()) return Topology().master_addr;
  if (topology.launcher == Launcher::kSlurm) {
    return slurm_node_address(first_slurm_host(text_of(environment, "SLURM_STEP_NODELIST")));
  }
  throw InputError(
      "the {} ranks span several hosts, but nothing says where rank 0 is. Give --master-addr HOST",
      topology.world_size);
}

}  // namespace

std::string text_of(const Environment& environment, const std::string& name) {
  const auto found = environment.find(name);
  return found == environment.end() ? "" : found->second;
}

Environment process_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals != std::string_view::npos) {
      environment.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
  }
  return environment;
}

std::optional<Topology> topology_from_environment(const MasterFlags& flags,
                                                  const Environment& environment) {
  const Launcher launcher = detect_launcher(environment);
  if (launcher == Launcher::kNone) return std::nullopt;
  Topology topology = read_launcher(launcher, environment);
  topology.launcher = launcher;
  check_ranks(topology);

  std::string& addr = topology.master_addr;
  int& port = topology.master_port;
  addr = text_of(environment, "MASTER_ADDR");
  port = number_of(environment, "MASTER_PORT", 0);
  // On any port but the agent's, rank 0 listens itself.
  if (flags.port != 0 && flags.port != port) topology.agent_store_key.clear();
  if (!flags.addr.empty()) addr = flags.addr;
  if (flags.port != 0) port = flags.port;
  check_master_port(port);
  if (addr.empty()) addr = default_address(topology, environment);
  if (port == 0) port = default_port(topology, environment);
  return topology;
}

Environment supervised_environment(const Topology& topology) {
  return {{kSupervisorVariables.rank, std::to_string(topology.rank)},
          {kSupervisorVariables.world_size, std::to_string(topology.world_size)},
          {kSupervisorVariables.local_rank, std::to_string(topology.local_rank)},
          {kSupervisorVariables.local_size, std::to_string(topology.local_size)},
          {"MASTER_ADDR", topology.master_addr},
          {"MASTER_PORT", std::to_string(topology.master_port)},
          {"QAT_LISTENER_FD", std::to_string(topology.listener_fd)},
          {"QAT_SUPERVISOR_FD", std::to_string(topology.supervisor_fd)}};
}

std::string rank_variable(Launcher launcher) {
  switch (launcher) {
    case Launcher::kSupervisor:
      return kSupervisorVariables.rank;
    case Launcher::kTorchrun:
      return kTorchrunVariables.rank;
    case Launcher::kOpenMpi:
      return kOpenMpiVariables.rank;
    case Launcher::kHydra:
      return kHydraVariables.rank;
    case Launcher::kSlurm:
      return "SLURM_PROCID";
    case Launcher::kNone:
      break;
  }
  return "";
}

void check_master_port(int port) {
  if (port < 0 || port > kHighestPort) {
    throw InputError("the master port is {}, but must be between 1 and {}", port, kHighestPort);
  }
}

}  // namespace qat
