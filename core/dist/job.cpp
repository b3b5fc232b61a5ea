#include "core/dist/job.h"

#include <c10/util/Logging.h>

#include <chrono>
#include <cstdlib>
#include <memory>
#include <optional>
#include <thread>

#include "core/base/error.h"
#include "core/base/output.h"
#include "core/dist/backend_group.h"
#include "core/dist/current_failure.h"
#include "core/dist/joining.h"
#include "core/dist/relayed_store.h"
#include "core/launch/activity.h"
#include "core/launch/coordinator.h"
#include "core/launch/ending.h"
#include "core/launch/rank_names.h"
#include "core/launch/watchdog.h"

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

// c10d logs a stack trace on every rank when one goes away. TORCH_CPP_LOG_LEVEL brings them back.
void silence_c10d() {
  if (std::getenv("TORCH_CPP_LOG_LEVEL") == nullptr) FLAGS_caffe2_log_level = c10::GLOG_FATAL;
}

// Here, unlike in main, lost output still reaches the log and the other ranks' exit codes.
int run_body(const Body& body, Group& group) {
  const int exit_code = body(group);
  require_logs_written();
  // Ctrl-C ends the reader of a pipe too, and the signal is then the news.
  if (exit_code == 0) require_streams_written();
  return exit_code;
}

int run_alone(const JobOptions& options, const Ending& ending, const Body& body) {
  try {
    const std::unique_ptr<Group> group = options.examines_backend
                                             ? connect_group({.device = options.device})
                                             : std::make_unique<SingleProcess>();
    const int exit_code = run_body(body, *group);
    ending.announce(Done{exit_code});
    return exit_code;
  } catch (...) {
    const Failure failure = current_failure();
    ending.announce(failure);
    return failure.exit_code;
  }
}

int run_as_member(Membership membership, const Topology& topology, const Secret& secret,
                  const JobOptions& options, const Ending& ending, const Body& body) {
  std::unique_ptr<Watchdog> watchdog;
  const auto store =
      c10::make_intrusive<RelayedStore>([&](const Post& post) { watchdog->send(post); });
  watchdog = std::make_unique<Watchdog>(std::move(membership.coordinator), membership.master_host,
                                        options.timeout_s, ending,
                                        [store](const Post& post) { store->deliver(post); });
  const auto password = [&](int from, int to) {
    return secret.proof_of(fmt::format("link {} {} {}", membership.run_token, from, to));
  };
  const auto failure_of_link = [&](const std::string& cause) {
    const WaitingForPeers waiting;
    std::this_thread::sleep_for(kWaitForFirstCause);
    const std::string remedy =
        options.collective_remedy.empty() ? "" : ". " + options.collective_remedy;
    return Failure{kExitFailure, blame(topology.rank, this_host(), cause + remedy)};
  };
  // It stays open after an error, or the other ranks would report its closing as their own error.
  std::unique_ptr<Group> group;
  try {
    report_activity("connecting to the other ranks");
    group = connect_group(
        {.rank = topology.rank,
         .size = topology.world_size,
         .device = options.device,
         .store = store,
         .single_host = topology.single_host(),
         .address = membership.address,
         .password = password,
         .on_fault = [&](const std::string& cause) { watchdog->send(failure_of_link(cause)); },
         .traces_transport = options.examines_backend});
    report_activity("starting");
    return watchdog->finish(run_body(body, *group));
  } catch (const CollectiveError&) {
    watchdog->fail(failure_of_link(current_failure().message));
  } catch (...) {
    watchdog->fail(current_failure_of(topology.rank));
  }
}

}  // namespace

int run_as_rank(const Topology& topology, const JobOptions& options, const Body& body) {
  const Ending ending(topology, options.on_failure);
  if (topology.world_size == 1) return run_alone(options, ending, body);

  silence_c10d();
  std::optional<Coordinator> coordinator;
  try {
    const Secret secret = find_secret();
    if (topology.rank == 0) {
      coordinator.emplace(open_for_joining(topology, secret), secret, topology.world_size,
                          options.timeout_s);
    }
    return run_as_member(
        join_run(topology, secret, options.device.is_cuda(), options.timeout_s, ending), topology,
        secret, options, ending, body);
  } catch (...) {
    ending.exit_with(current_failure_of(topology.rank));
  }
}

}  // namespace qat
