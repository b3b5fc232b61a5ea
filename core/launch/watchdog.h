#pragma once

#include <functional>
#include <future>
#include <mutex>
#include <string>
#include <thread>

#include "core/launch/channel.h"
#include "core/launch/ending.h"

namespace qat {

// A thread in every rank that sends heartbeats to the coordinator, and ends the process when the
// run fails or the coordinator is lost. It never blocks, so it works when all else is stuck.
class Watchdog {
 public:
  // Its thread calls `deliver` with what any rank has posted.
  Watchdog(Channel coordinator, std::string master_host, double timeout_s, Ending ending,
           std::function<void(const Post&)> deliver);

  void send(const Message& message);

  // Waits for all ranks to finish, and returns the run's exit code. If this is not destroyed within
  // the time-out after that, the process exits with that code.
  int finish(int exit_code);

  // Ends the run with this failure, unless an earlier one does.
  [[noreturn]] void fail(const Failure& failure);

 private:
  void run(const std::stop_token& stop);
  int watch_until_done();
  [[noreturn]] void lose_coordinator(const std::string& cause) const;

  Channel coordinator_;
  std::mutex sending_;
  std::string master_host_;
  double timeout_s_;
  Ending ending_;
  std::function<void(const Post&)> deliver_;
  std::promise<int> exit_code_;
  std::jthread thread_;
};

}  // namespace qat
