#include "core/launch/stop_signal.h"

#include <fmt/format.h>
#include <pthread.h>

#include <array>
#include <atomic>
#include <map>

#include "core/base/output.h"

namespace qat {
namespace {

constexpr std::array kStopSignals = {SIGTERM, SIGINT, SIGUSR1, SIGHUP};
// Stands for a log that cannot be written, which stops a run as a signal does. No signal has it.
constexpr int kLostLog = NSIG;

std::atomic<int> first_signal = 0;

void note_signal(int signal) {
  int none = 0;
  first_signal.compare_exchange_strong(none, signal);
}

bool is_ignored(int signal) {
  struct sigaction current = {};
  return sigaction(signal, nullptr, &current) == 0 && current.sa_handler == SIG_IGN;
}

sigset_t stop_signal_set() {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : kStopSignals) sigaddset(&set, signal);
  return set;
}

}  // namespace

void install_stop_handlers() {
  struct sigaction action = {};
  action.sa_handler = note_signal;
  action.sa_mask = stop_signal_set();
  action.sa_flags = SA_RESTART;
  for (const int signal : kStopSignals) {
    if (signal != SIGHUP || !is_ignored(signal)) sigaction(signal, &action, nullptr);
  }
  std::signal(SIGPIPE, SIG_IGN);
  pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, nullptr);
}

int requested_stop_signal() { return has_lost_log() ? kLostLog : first_signal.load(); }

std::string signal_name(int signal) {
  if (signal == kLostLog) return "a log that cannot be written";
  // glibc has had sigabbrev_np only since 2.32.
  static const std::map<int, const char*> names = {
      {SIGHUP, "SIGHUP"},   {SIGINT, "SIGINT"},   {SIGQUIT, "SIGQUIT"}, {SIGILL, "SIGILL"},
      {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},   {SIGKILL, "SIGKILL"},
      {SIGUSR1, "SIGUSR1"}, {SIGSEGV, "SIGSEGV"}, {SIGUSR2, "SIGUSR2"}, {SIGPIPE, "SIGPIPE"},
      {SIGTERM, "SIGTERM"}, {SIGSTOP, "SIGSTOP"}, {SIGTSTP, "SIGTSTP"}, {SIGXFSZ, "SIGXFSZ"}};
  const auto found = names.find(signal);
  return found == names.end() ? fmt::format("signal {}", signal) : found->second;
}

StopSignalsBlocked::StopSignalsBlocked() {
  const sigset_t set = stop_signal_set();
  pthread_sigmask(SIG_BLOCK, &set, &previous_);
}

StopSignalsBlocked::~StopSignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

}  // namespace qat
