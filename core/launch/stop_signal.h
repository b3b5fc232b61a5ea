#pragma once

#include <csignal>
#include <string>

namespace qat {

// Makes SIGTERM, SIGINT, SIGUSR1 and, unless nohup ignores it, SIGHUP requests to stop, and a
// closed pipe an error. Call it early: a supervised rank starts with them blocked, so that none is
// lost.
void install_stop_handlers();

// The first of those signals to arrive, or 0. A log that cannot be written counts as one more.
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
