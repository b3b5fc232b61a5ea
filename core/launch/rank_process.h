#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "core/launch/channel.h"
#include "core/launch/topology.h"

namespace qat {

// A child process that runs this executable as one rank. It dies with this object, and with the
// thread that made it.
class RankProcess {
 public:
  RankProcess(Topology topology, const std::vector<std::string>& argv,
              const Environment& environment, const std::vector<int>& cores);
  RankProcess(const RankProcess&) = delete;
  RankProcess& operator=(const RankProcess&) = delete;
  ~RankProcess();

  // Takes note of what the process has done and said since the last call.
  void update(double now);
  void send_signal(int signal) const;

  [[nodiscard]] bool ended() const { return status_.has_value(); }
  // 0 unless it has exited.
  [[nodiscard]] int exit_code() const;
  [[nodiscard]] std::optional<double> stopped_since() const { return stopped_since_; }

  // The failure of the run, as this rank heard of it.
  [[nodiscard]] const std::optional<Failure>& report() const { return report_; }
  // What befell the process that it could not report: a signal, or an exit outside run_as_rank().
  [[nodiscard]] std::optional<Failure> mishap() const;

 private:
  int rank_;
  pid_t pid_ = -1;
  Channel channel_ = Channel(FileDescriptor());
  std::optional<int> status_;
  std::optional<double> stopped_since_;
  std::optional<Failure> report_;
  bool done_ = false;
};

}  // namespace qat
