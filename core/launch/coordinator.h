#pragma once

#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "core/base/files.h"
#include "core/launch/awake_clock.h"
#include "core/launch/channel.h"
#include "core/launch/gate.h"
#include "core/launch/roster.h"

namespace qat {

// A thread in rank 0 to which every rank, rank 0 included, keeps a connection. It alone decides
// how the run ends, so all ranks give the same cause and exit code. c10d's store would not do:
// its calls block, and it does not tell when a client dies.
//
// Destroying it waits for the run to end and every rank to hang up.
class Coordinator {
 public:
  Coordinator(FileDescriptor listener, Secret secret, int world_size, double timeout_s);

 private:
  struct Peer {
    Channel channel;
    std::optional<Hello> hello;
    bool told = false;  // Of the failure.
  };

  void run();
  void await_peers();
  std::optional<Failure> listen_to(Peer& peer);
  std::optional<Failure> greet(Peer& peer, const Hello& hello);
  [[nodiscard]] std::optional<Failure> find_overdue(double now) const;
  void tell_all(const Message& message);
  [[noreturn]] void spread(Failure failure);
  void await_hang_ups();

  Gate gate_;
  Roster roster_;
  Welcome welcome_;
  double timeout_s_;
  AwakeClock clock_;
  std::vector<Peer> peers_;
  std::jthread thread_;
};

}  // namespace qat
