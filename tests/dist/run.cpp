#include "tests/dist/run.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <fstream>
#include <iterator>
#include <sstream>
#include <thread>

#include "core/base/files.h"
#include "core/launch/secret.h"
#include "core/launch/sockets.h"

namespace qat::testing {
namespace {

using namespace std::chrono_literals;

void await(const std::string& what, const auto& condition) {
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) throw RunError("gave up waiting for {}", what);
    std::this_thread::sleep_for(10ms);
  }
}

std::vector<char*> null_terminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
  return pointers;
}

}  // namespace

Run::Run(const std::string& arguments, Environment environment) {
  std::istringstream words(arguments);
  std::vector<std::string> argv(std::istream_iterator<std::string>(words), {});
  argv.insert(argv.begin(), RANK_PROGRAM);
  std::vector<std::string> entries = {
      "OMP_NUM_THREADS=1", "LD_LIBRARY_PATH=" + process_environment()["LD_LIBRARY_PATH"]};
  environment.emplace("HOME", folder_.path());
  environment.emplace(kSecretVariable, "for the tests");
  for (const auto& [name, value] : environment)
    entries.push_back(fmt::format("{}={}", name, value));

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, 1, (folder_ / "out").c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&files, 2, (folder_ / "err").c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
  // The tests themselves may run under nohup.
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_setsigdefault(&attributes, &all);
  const int error = posix_spawn(&pid_, RANK_PROGRAM, &files, &attributes,
                                null_terminated(argv).data(), null_terminated(entries).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) throw RunError("cannot start {}", RANK_PROGRAM);
}

Run::~Run() {
  if (outcome_) return;
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

int Run::wait() {
  await("the exit", [&] {
    int status = 0;
    if (!outcome_ && waitpid(pid_, &status, WNOHANG) == pid_) {
      outcome_ = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
    }
    return outcome_.has_value();
  });
  return outcome_.value_or(0);
}

void Run::await_lines(const std::string& prefix, int count) const {
  await(prefix, [&] { return std::ssize(lines(prefix)) >= count; });
}

void Run::await_empty_group() const {
  await("the ranks to end", [&] { return processes().empty(); });
}

void Run::send_signal(int signal) const {
  if (!outcome_) kill(pid_, signal);
}

std::vector<std::string> Run::lines(const std::string& prefix) const {
  std::vector<std::string> found;
  std::ifstream output(folder_ / "out");
  for (std::string line; std::getline(output, line);) {
    if (line.starts_with(prefix)) found.push_back(line.substr(prefix.size()));
  }
  return found;
}

std::string Run::errors() const { return read_file(folder_ / "err"); }

std::vector<pid_t> Run::processes() const {
  std::vector<pid_t> members;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    pid_t process = 0;
    pid_t parent = 0;
    pid_t group = 0;
    std::string name;
    char state = 0;
    std::ifstream(entry.path() / "stat") >> process >> name >> state >> parent >> group;
    if (group == pid_ && state != 'Z') members.push_back(process);
  }
  return members;
}

Environment mpi_environment(int rank, int size, int port) {
  return {{"OMPI_COMM_WORLD_RANK", std::to_string(rank)},
          {"OMPI_COMM_WORLD_LOCAL_RANK", std::to_string(rank)},
          {"OMPI_COMM_WORLD_SIZE", std::to_string(size)},
          {"OMPI_COMM_WORLD_LOCAL_SIZE", std::to_string(size)},
          {"MASTER_PORT", std::to_string(port)}};
}

std::string host_arguments(int node_rank, int port) {
  return fmt::format("nnodes=2 node_rank={} master_addr={} master_port={} ", node_rank, kLoopback,
                     port);
}

int free_port() { return local_endpoint(listen_on({kLoopback, 0})).port; }

}  // namespace qat::testing
