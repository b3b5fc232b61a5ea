#include "core/dist/job.h"

#include <chrono>
#include <csignal>
#include <memory>
#include <optional>
#include <thread>

#include "core/base/error.h"
#include "core/dist/activity.h"
#include "core/dist/backend_group.h"
#include "core/dist/coordinator.h"
#include "core/dist/current_failure.h"
#include "core/dist/ending.h"
#include "core/dist/joining.h"
#include "core/dist/rank_names.h"
#include "core/dist/store.h"
#include "core/dist/watchdog.h"

namespace qat {
namespace {

using Body = std::function<int(Group&)>;

// A failed collective is usually the echo of another rank's failure, which should be named instead.
constexpr std::chrono::seconds kWaitForFirstCause(2);

Failure current_failure_of(int rank) {
  Failure failure = current_failure();
  failure.message = blame(rank, this_host(), failure.message);
  return failure;
}

// What rank 0 runs for all. The coordinator is destroyed first and waits for every rank to hang up,
// so the store outlives its clients.
struct Servers {
  std::shared_ptr<c10d::Store> store;
  std::optional<Coordinator> coordinator;

  void start(const Topology& topology, double timeout_s) {
    FileDescriptor joining = open_for_joining(topology);
    const std::string host = listening_host(topology.single_host(), topology.master_addr);
    FileDescriptor listener = listen_on({host, 0});
    const int store_port = local_endpoint(listener).port;
    store = serve_store(std::move(listener), host.empty() ? kLoopback : host);
    coordinator.emplace(std::move(joining), topology.world_size, store_port, timeout_s);
  }
};

int run_with_lone_backend(at::Device device, const Body& body) {
  FileDescriptor listener = listen_on({kLoopback, 0});
  const Endpoint endpoint = local_endpoint(listener);
  const auto store = serve_store(std::move(listener), kLoopback);
  return body(*connect_group({.device = device, .store = endpoint}));
}

int run_alone(const JobOptions& options, const Ending& ending, const Body& body) {
  try {
    SingleProcess group;
    const int exit_code =
        options.force_backend ? run_with_lone_backend(options.device, body) : body(group);
    ending.announce(Done{exit_code});
    return exit_code;
  } catch (...) {
    const Failure failure = current_failure();
    ending.announce(failure);
    return failure.exit_code;
  }
}

int run_as_member(Membership membership, const Topology& topology, const JobOptions& options,
                  const Ending& ending, const Body& body) {
  Watchdog watchdog(std::move(membership.coordinator), membership.master_host, options.timeout_s,
                    ending);
  // It stays open after an error, or the other ranks would report its closing as their own error.
  std::unique_ptr<Group> group;
  try {
    report_activity("connecting to the other ranks");
    group = connect_group({.rank = topology.rank,
                           .size = topology.world_size,
                           .device = options.device,
                           .store = membership.store,
                           .single_host = topology.single_host(),
                           .address = membership.address});
    report_activity("starting");
    return watchdog.finish(body(*group));
  } catch (const CollectiveError&) {
    const WaitingForPeers waiting;
    std::this_thread::sleep_for(kWaitForFirstCause);
    Failure failure = current_failure_of(topology.rank);
    if (!options.collective_remedy.empty()) failure.message += ". " + options.collective_remedy;
    watchdog.fail(failure);
  } catch (...) {
    watchdog.fail(current_failure_of(topology.rank));
  }
}

}  // namespace

int run_as_rank(const Topology& topology, const JobOptions& options, const Body& body) {
  const Ending ending(topology, options.on_failure);
  if (topology.world_size == 1) return run_alone(options, ending, body);

  silence_c10d();
  // c10d is written for Python, in which writing to a dead peer is an error and not a signal.
  std::signal(SIGPIPE, SIG_IGN);
  Servers servers;
  try {
    if (topology.rank == 0) servers.start(topology, options.timeout_s);
    return run_as_member(join_run(topology, options.device.is_cuda(), options.timeout_s, ending),
                         topology, options, ending, body);
  } catch (...) {
    ending.exit_with(current_failure_of(topology.rank));
  }
}

}  // namespace qat
