#include "core/launch/rank_process.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <thread>

#include "core/base/error.h"
#include "core/launch/awake_clock.h"
#include "core/launch/rank_names.h"
#include "core/launch/stop_signal.h"

namespace qat {
namespace {

constexpr int kExitCannotExecute = 127;
// A process stuck in a driver or a file system can outlast SIGKILL, and must not hold us up.
constexpr double kLongestDeathS = 10;

// By its real name if it still has one, since that is what ps shows.
std::string own_executable() {
  const std::filesystem::path link = "/proc/self/exe";
  std::error_code error;
  const std::filesystem::path target = std::filesystem::read_symlink(link, error);
  return std::filesystem::equivalent(link, target, error) ? target : link;
}

std::vector<std::string> environment_entries(const Topology& topology, Environment inherited) {
  Environment environment = supervised_environment(topology);
  environment.merge(inherited);
  std::vector<std::string> entries;
  entries.reserve(environment.size());
  for (const auto& [name, value] : environment)
    entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char*> null_terminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
  return pointers;
}

pid_t spawn(const Topology& topology, std::vector<std::string> argv,
            std::vector<std::string> entries, const std::vector<int>& cores) {
  // Libraries may have started threads, so the child must not allocate.
  const std::string executable = own_executable();
  const std::vector<char*> arguments = null_terminated(argv);
  const std::vector<char*> environment = null_terminated(entries);
  cpu_set_t mask = {};
  for (const int core : cores) CPU_SET(core, &mask);
  const pid_t parent = getpid();

  // The mask survives exec, and holds signals back until the rank has its handlers.
  const StopSignalsBlocked blocked;
  const pid_t child = fork();
  if (child < 0) throw RunError("cannot start rank {}: {}", topology.rank, last_system_error());
  if (child > 0) return child;

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(kExitFailure);
  sched_setaffinity(0, sizeof mask, &mask);
  for (const int inherited : {topology.listener_fd, topology.supervisor_fd}) {
    if (inherited >= 0) fcntl(inherited, F_SETFD, 0);
  }
  execve(executable.c_str(), arguments.data(), environment.data());
  _exit(kExitCannotExecute);
}

}  // namespace

RankProcess::RankProcess(Topology topology, const std::vector<std::string>& argv,
                         const Environment& environment, const std::vector<int>& cores)
    : rank_(topology.rank) {
  std::array<int, 2> ends = {};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw RunError("cannot start rank {}: {}", rank_, last_system_error());
  }
  channel_ = Channel(FileDescriptor(ends[0]));
  const FileDescriptor theirs(ends[1]);
  topology.supervisor_fd = theirs.get();
  pid_ = spawn(topology, argv, environment_entries(topology, environment), cores);
}

RankProcess::~RankProcess() {
  if (ended()) return;
  send_signal(SIGKILL);
  AwakeClock clock;
  while (waitpid(pid_, nullptr, WNOHANG) == 0 && clock.seconds() < kLongestDeathS) {
    std::this_thread::sleep_for(kTick);
  }
}

void RankProcess::update(double now) {
  int status = 0;
  while (!ended() && waitpid(pid_, &status, WNOHANG | WUNTRACED | WCONTINUED) == pid_) {
    stopped_since_ = WIFSTOPPED(status) ? std::optional(now) : std::nullopt;
    if (WIFEXITED(status) || WIFSIGNALED(status)) status_ = status;
  }
  while (const std::optional<Message> message = channel_.receive()) {
    if (const auto* failure = std::get_if<Failure>(&*message)) report_ = *failure;
    if (std::holds_alternative<Done>(*message)) done_ = true;
  }
}

void RankProcess::send_signal(int signal) const {
  if (!ended()) kill(pid_, signal);
}

int RankProcess::exit_code() const {
  return status_ && WIFEXITED(*status_) ? WEXITSTATUS(*status_) : 0;
}

std::optional<Failure> RankProcess::mishap() const {
  const auto failure = [&](int code, const std::string& cause) {
    return Failure{code, blame(rank_, this_host(), cause)};
  };
  if (report_) return std::nullopt;
  if (status_ && WIFSIGNALED(*status_)) {
    const int signal = WTERMSIG(*status_);
    return failure(kExitFailure,
                   fmt::format("killed by {}{}", signal_name(signal),
                               signal == SIGKILL ? ", perhaps for lack of memory" : ""));
  }
  const int code = exit_code();
  if (done_ || code == 0 || code > kExitSignalBase) return std::nullopt;
  return failure(code == kExitBadInput ? kExitBadInput : kExitFailure,
                 fmt::format("exited with code {}", code));
}

}  // namespace qat
