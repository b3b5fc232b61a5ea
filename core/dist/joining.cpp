#include "core/dist/joining.h"

#include <optional>
#include <thread>
#include <utility>

#include "core/base/error.h"
#include "core/dist/agent_store.h"
#include "core/launch/awake_clock.h"
#include "core/launch/gate.h"
#include "core/launch/rank_names.h"
#include "core/launch/roster.h"
#include "core/launch/stop_signal.h"

namespace qat {
namespace {

// After a stop signal, ranks that are only slow to start still get to join and stop properly.
constexpr double kStopGraceS = 3;

Endpoint master_of(const Topology& topology) {
  const bool ours = topology.agent_store_key.empty();
  const std::string listening = listening_host(topology.single_host(), topology.master_addr);
  return {ours && !listening.empty() ? listening : topology.master_addr, topology.master_port};
}

// Whoever changed the address in the agent's store could listen in between a rank and rank 0.
std::string address_claim(const std::string& address) { return "address " + address; }

class Joiner {
 public:
  Joiner(const Topology& topology, const Secret& secret, bool on_gpu, double timeout_s,
         const Ending& ending)
      : topology_(topology),
        secret_(secret),
        on_gpu_(on_gpu),
        timeout_s_(timeout_s),
        ending_(ending),
        master_(master_of(topology)) {}

  Membership join() {
    if (!topology_.agent_store_key.empty()) ask_agent_for_master();
    while (true) {
      try {
        if (auto membership = try_to_join()) return std::move(*membership);
      } catch (const RunError& error) {
        obstacle_ = error.what();
      }
      pause();
    }
  }

 private:
  void ask_agent_for_master() {
    const std::string entry =
        get_from_store(master_, topology_.agent_store_key, [this] { pause(); });
    const size_t space = entry.find(' ');
    const std::string found = entry.substr(space + 1);
    require_same_secret(secret_, entry.substr(0, space), address_claim(found));
    const size_t colon = found.rfind(':');
    master_ = {found.substr(0, colon), std::stoi(found.substr(colon + 1))};
  }

  // Nothing if the other end hangs up unheard, as the remains of an earlier run do.
  std::optional<Membership> try_to_join() {
    Channel channel(connect_to(master_));
    obstacle_ = "no reply";
    if (!pass_gate(channel, secret_, [this] { check_patience(); })) return std::nullopt;
    const std::string address = local_endpoint(channel.socket()).host;
    channel.send(Hello{topology_.rank, topology_.world_size, this_host(), address, on_gpu_});
    while (!channel.closed()) {
      await_input(channel.socket().get());
      while (const std::optional<Message> message = channel.receive()) {
        heard_at_ = now();
        if (const auto* failure = std::get_if<Failure>(&*message)) ending_.exit_with(*failure);
        if (const auto* welcome = std::get_if<Welcome>(&*message)) {
          return Membership{.coordinator = std::move(channel),
                            .master_host = welcome->master_host,
                            .run_token = welcome->run_token,
                            .address = is_loopback(address) ? welcome->master_address : address};
        }
      }
      if (heard_at_ && stop_is_due()) channel.send(stop_failure());
      check_patience();
    }
    if (heard_at_) give_up(blame(0, master_.host, kDeathCause));
    return std::nullopt;
  }

  void pause() {
    check_patience();
    std::this_thread::sleep_for(kTick);
  }

  void check_patience() {
    if (!heard_at_ && stop_is_due()) ending_.exit_with(stop_failure());
    if (now() - heard_at_.value_or(0) < timeout_s_) return;
    if (heard_at_) give_up(blame(0, master_.host, silence_cause(timeout_s_)));
    give_up(blame(0, master_.host,
                  fmt::format("did not answer on port {} within {:g} s ({}). Check that it was "
                              "started, and --master-addr and --master-port",
                              master_.port, timeout_s_, obstacle_)));
  }

  bool stop_is_due() {
    if (requested_stop_signal() == 0) stop_requested_at_ = now();
    return now() - stop_requested_at_ > kStopGraceS;
  }

  [[nodiscard]] Failure stop_failure() const {
    const int signal = requested_stop_signal();
    return ending_.without_coordinator(
        kExitSignalBase + signal,
        blame(topology_.rank, this_host(),
              fmt::format("stopped by {} before all ranks had joined", signal_name(signal))));
  }

  [[noreturn]] void give_up(std::string message) const {
    ending_.exit_with(ending_.without_coordinator(kExitFailure, std::move(message)));
  }

  // Not an AwakeClock, since name lookups and connection attempts take more than a tick.
  [[nodiscard]] double now() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

  const Topology& topology_;
  const Secret& secret_;
  bool on_gpu_;
  double timeout_s_;
  const Ending& ending_;
  Endpoint master_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::optional<double> heard_at_;
  double stop_requested_at_ = 0;
  std::string obstacle_ = "no reply";
};

}  // namespace

FileDescriptor open_for_joining(const Topology& topology, const Secret& secret) {
  if (topology.listener_fd >= 0) return FileDescriptor(topology.listener_fd);
  const std::string listening = listening_host(topology.single_host(), topology.master_addr);
  if (topology.agent_store_key.empty()) return listen_on({listening, topology.master_port});

  FileDescriptor listener = listen_on({listening, 0});
  std::string host = listening;
  if (host.empty()) {
    // The agent with the store need not be on rank 0's host.
    host = address_towards(topology.master_addr);
    if (is_loopback(host)) host = topology.master_addr;
  }
  const std::string address = fmt::format("{}:{}", host, local_endpoint(listener).port);
  put_in_store(master_of(topology), topology.agent_store_key,
               secret.proof_of(address_claim(address)) + ' ' + address);
  return listener;
}

Membership join_run(const Topology& topology, const Secret& secret, bool on_gpu, double timeout_s,
                    const Ending& ending) {
  return Joiner(topology, secret, on_gpu, timeout_s, ending).join();
}

}  // namespace qat
