#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "core/launch/topology.h"
#include "tests/support/temporary_folder.h"

namespace qat::testing {

// One start of rank_program, in a process group of its own that is killed with this object.
// Every wait throws after a minute.
class Run {
 public:
  // `arguments` are split at spaces. The variables of a launcher that started the tests are hidden.
  // Unless `environment` says otherwise, all runs share a secret, and each has a home of its own.
  explicit Run(const std::string& arguments, Environment environment = {});
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run();

  // The exit code, or minus the signal that killed it.
  int wait();
  void await_lines(const std::string& prefix, int count) const;
  void await_empty_group() const;
  void send_signal(int signal) const;

  // The rest of each line of standard output that starts with `prefix`.
  [[nodiscard]] std::vector<std::string> lines(const std::string& prefix) const;
  [[nodiscard]] std::string errors() const;
  // The living processes of the group.
  [[nodiscard]] std::vector<pid_t> processes() const;

 private:
  TemporaryFolder folder_;
  pid_t pid_ = -1;
  std::optional<int> outcome_;
};

// What Open MPI tells a rank, when all are on one host.
Environment mpi_environment(int rank, int size, int port);

// The arguments for one of two supervisors, which play two hosts on loopback.
std::string host_arguments(int node_rank, int port);

int free_port();

}  // namespace qat::testing
