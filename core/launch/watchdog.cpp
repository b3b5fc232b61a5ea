#include "core/launch/watchdog.h"

#include <unistd.h>

#include <utility>

#include "core/base/error.h"
#include "core/launch/activity.h"
#include "core/launch/awake_clock.h"
#include "core/launch/rank_names.h"
#include "core/launch/roster.h"

namespace qat {

Watchdog::Watchdog(Channel coordinator, std::string master_host, double timeout_s, Ending ending,
                   std::function<void(const Post&)> deliver)
    : coordinator_(std::move(coordinator)),
      master_host_(std::move(master_host)),
      timeout_s_(timeout_s),
      ending_(std::move(ending)),
      deliver_(std::move(deliver)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

int Watchdog::finish(int exit_code) {
  std::future<int> agreed = exit_code_.get_future();
  send(Done{exit_code});
  return agreed.get();
}

void Watchdog::fail(const Failure& failure) {
  send(failure);
  while (true) pause();
}

void Watchdog::run(const std::stop_token& stop) {
  const int exit_code = watch_until_done();
  ending_.announce(Done{exit_code});
  exit_code_.set_value(exit_code);
  // The work is complete, so a backend that hangs while shutting down is no failure.
  for (AwakeClock clock; !stop.stop_requested(); std::this_thread::sleep_for(kTick)) {
    if (clock.seconds() > timeout_s_) _exit(exit_code);
  }
}

int Watchdog::watch_until_done() {
  AwakeClock clock;
  double heard_at = 0;
  double next_heartbeat = 0;
  while (true) {
    const double now = clock.seconds();
    while (const std::optional<Message> message = coordinator_.receive()) {
      heard_at = now;
      if (const auto* failure = std::get_if<Failure>(&*message)) ending_.exit_with(*failure);
      if (const auto* post = std::get_if<Post>(&*message)) deliver_(*post);
      if (const auto* done = std::get_if<Done>(&*message)) return done->exit_code;
    }
    if (coordinator_.closed()) lose_coordinator(kDeathCause);
    if (now - heard_at > timeout_s_) lose_coordinator(silence_cause(timeout_s_));
    if (now >= next_heartbeat) {
      const Activity activity = current_activity();
      send(Heartbeat{activity.reports, activity.waiting_for_peers, activity.what});
      next_heartbeat = now + heartbeat_interval_s(timeout_s_);
    }
    await_input(coordinator_.socket().get());
  }
}

void Watchdog::send(const Message& message) {
  const std::scoped_lock lock(sending_);
  coordinator_.send(message);
}

void Watchdog::lose_coordinator(const std::string& cause) const {
  ending_.exit_with(ending_.without_coordinator(kExitFailure, blame(0, master_host_, cause)));
}

}  // namespace qat
