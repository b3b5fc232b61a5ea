#include "core/launch/ending.h"

#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <exception>
#include <thread>
#include <utility>

#include "core/base/output.h"
#include "core/launch/channel.h"

namespace qat {
namespace {

// Launchers kill the other ranks when one exits. Each rank waits this long before it does, so that
// those that print the failure have time to.
constexpr std::chrono::milliseconds kHeadStart(200);
// The log or standard error may be on the very file system that hung the run.
constexpr std::chrono::seconds kLongestAnnouncement(5);

void tell_supervisor(const Topology& topology, const Message& message) {
  Channel(FileDescriptor(fcntl(topology.supervisor_fd, F_DUPFD_CLOEXEC, 0))).send(message);
}

}  // namespace

Ending::Ending(Topology topology, std::function<void(const std::string&)> on_failure)
    : topology_(std::move(topology)), on_failure_(std::move(on_failure)) {}

void Ending::announce(const Done& done) const {
  if (topology_.supervisor_fd >= 0) tell_supervisor(topology_, done);
}

void Ending::announce(const Failure& failure) const {
  if (topology_.supervisor_fd >= 0) {
    tell_supervisor(topology_, failure);
  } else if (failure.speaks_for_host) {
    print_error(failure.message);
  }
  try {
    if (on_failure_) on_failure_(failure.message);
  } catch (const std::exception&) {
    // A log that cannot be written is often the failure itself, which is now known.
    return;
  }
}

void Ending::exit_with(const Failure& failure) const {
  std::thread([exit_code = failure.exit_code] {
    std::this_thread::sleep_for(kLongestAnnouncement);
    _exit(exit_code);
  }).detach();
  announce(failure);
  std::fflush(stdout);
  std::this_thread::sleep_for(kHeadStart);
  _exit(failure.exit_code);
}

Failure Ending::without_coordinator(int exit_code, std::string message) const {
  // Rank 1 stands in for rank 0 when they share a host.
  return {exit_code, std::move(message), topology_.local_rank == 0 || topology_.rank == 1};
}

void print_error(const std::string& message) { print_line("error: " + message); }

}  // namespace qat
