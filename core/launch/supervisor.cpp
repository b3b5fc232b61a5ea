#include "core/launch/supervisor.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <thread>

#include "core/base/error.h"
#include "core/launch/awake_clock.h"
#include "core/launch/cores.h"
#include "core/launch/ending.h"
#include "core/launch/rank_names.h"
#include "core/launch/rank_process.h"
#include "core/launch/secret.h"
#include "core/launch/sockets.h"
#include "core/launch/stop_signal.h"

namespace qat {
namespace {

using Ranks = std::deque<RankProcess>;

constexpr int kMostRanksPerHost = 1024;
constexpr int kMostHosts = 65536;
// After a failure, the other ranks get this long to tell the other hosts and write their logs.
constexpr double kGraceS = 2;

void validate(const LaunchOptions& options) {
  const auto check_range = [](const char* flag, int value, int low, int high) {
    if (value < low || value > high) {
      throw InputError("{} is {}, but must be between {} and {}", flag, value, low, high);
    }
  };
  check_range("--nproc", options.nproc, 1, kMostRanksPerHost);
  check_range("--nnodes", options.nnodes, 1, kMostHosts);
  check_range("--node-rank", options.node_rank, 0, options.nnodes - 1);
  check_master_port(options.master_port);
  if (options.nnodes > 1 && options.master_addr.empty()) {
    throw InputError("--nnodes is {}, so give --master-addr: the host whose --node-rank is 0",
                     options.nnodes);
  }
  if (!std::isfinite(options.timeout_s) || options.timeout_s <= 0) {
    throw InputError("the time-out is {} s, but must be above 0", options.timeout_s);
  }
}

void start_ranks(const LaunchOptions& options, const std::vector<std::string>& argv, Ranks& ranks) {
  Topology topology = {.world_size = options.nnodes * options.nproc,
                       .local_size = options.nproc,
                       .master_port = options.master_port};
  if (!topology.single_host()) {
    topology.master_addr = options.master_addr;
    if (topology.master_port == 0) topology.master_port = kDefaultMasterPort;
  }
  // Rank 0 inherits the port already open, so nothing can take it in between.
  FileDescriptor listener;
  if (options.node_rank == 0 && topology.world_size > 1) {
    listener = listen_on(
        {listening_host(topology.single_host(), topology.master_addr), topology.master_port});
    topology.master_port = local_endpoint(listener).port;
  }
  Environment environment = process_environment();
  if (topology.single_host()) environment[kSecretVariable] = random_token();
  const std::vector<int> cores = allowed_cores();
  for (int local_rank = 0; local_rank < options.nproc; ++local_rank) {
    topology.local_rank = local_rank;
    topology.rank = options.node_rank * options.nproc + local_rank;
    topology.listener_fd = topology.rank == 0 ? listener.get() : -1;
    ranks.emplace_back(topology, argv, environment,
                       share_of_cores(cores, local_rank, options.nproc));
  }
}

// Prefers what the supervisor saw, such as the signal that killed a rank, to the other ranks'
// report, which can only say that the rank is gone.
std::optional<Failure> find_failure(const Ranks& ranks) {
  for (const RankProcess& rank : ranks) {
    if (auto mishap = rank.mishap()) return mishap;
  }
  for (const RankProcess& rank : ranks) {
    if (rank.report()) return rank.report();
  }
  return std::nullopt;
}

// Returns when all ranks have ended, or when it is no use waiting for the rest.
void watch(Ranks& ranks, double timeout_s) {
  AwakeClock clock;
  double deadline = std::numeric_limits<double>::infinity();
  bool forwarded = false;
  while (true) {
    const double now = clock.seconds();
    if (!forwarded && requested_stop_signal() != 0) {
      for (const RankProcess& rank : ranks) rank.send_signal(requested_stop_signal());
      forwarded = true;
    }
    for (RankProcess& rank : ranks) rank.update(now);
    const bool failed = find_failure(ranks).has_value();
    if (failed) deadline = std::min(deadline, now + kGraceS);
    if (std::ranges::any_of(ranks, &RankProcess::ended)) {
      deadline = std::min(deadline, now + timeout_s + kGraceS);
    }
    // A stopped rank may be continued, unless the run is lost anyway.
    const auto is_over = [&](const RankProcess& rank) {
      const auto since = rank.stopped_since();
      return rank.ended() || (since && (failed || now - *since > timeout_s));
    };
    if (now > deadline || std::ranges::all_of(ranks, is_over)) return;
    std::this_thread::sleep_for(kTick);
  }
}

std::optional<Failure> find_straggler(const Ranks& ranks, int first_rank) {
  const auto straggler = std::ranges::find_if_not(ranks, &RankProcess::ended);
  if (straggler == ranks.end()) return std::nullopt;
  return Failure{kExitFailure,
                 blame(first_rank + static_cast<int>(straggler - ranks.begin()), this_host(),
                       straggler->stopped_since() ? "its process was stopped and not continued"
                                                  : "it did not exit when the other ranks did")};
}

}  // namespace

int supervise_ranks(const LaunchOptions& options, const std::vector<std::string>& argv) {
  validate(options);
  install_stop_handlers();
  std::signal(SIGCHLD, SIG_DFL);  // Were it ignored, as a parent can leave it, waitpid would fail.
  Ranks ranks;
  start_ranks(options, argv, ranks);
  watch(ranks, options.timeout_s);

  std::optional<Failure> failure = find_failure(ranks);
  if (!failure) failure = find_straggler(ranks, options.node_rank * options.nproc);
  if (failure) {
    for (const RankProcess& rank : ranks) rank.send_signal(SIGKILL);
    print_error(failure->message);
    return failure->exit_code;
  }
  return std::ranges::max_element(ranks, {}, &RankProcess::exit_code)->exit_code();
}

}  // namespace qat
