#pragma once

#include <csignal>
#include <string>

namespace qat {

// Makes SIGTERM, SIGINT and SIGUSR1 requests to stop. Call it early in main: a supervised rank
// starts with them blocked, so that one sent during start-up arrives here.
void install_stop_handlers();

// The first of those signals to arrive, or 0.
int requested_stop_signal();

// Thrown on every rank once they have agreed to stop.
struct Stopped {
  int signal;
};

// Such as "SIGTERM".
std::string signal_name(int signal);

// Keeps the stop signals away from this thread, and from the threads and processes that it starts.
class StopSignalsBlocked {
 public:
  StopSignalsBlocked();
  StopSignalsBlocked(const StopSignalsBlocked&) = delete;
  StopSignalsBlocked& operator=(const StopSignalsBlocked&) = delete;
  ~StopSignalsBlocked();

 private:
  sigset_t previous_ = {};
};

}  // namespace qat
