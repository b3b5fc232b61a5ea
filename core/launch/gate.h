#pragma once

// Before a rank and the coordinator say anything else, each proves that it has the run's secret.
// The rank goes first, so a stranger gets nothing on which to try guesses.

#include <poll.h>

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "core/launch/channel.h"
#include "core/launch/secret.h"

namespace qat {

// The coordinator's side. It never blocks, and strangers cost it a bounded time and memory.
class Gate {
 public:
  Gate(FileDescriptor listener, Secret secret);

  // The connections that have proved the secret since the last call. `now` is in seconds.
  std::vector<Channel> admit(double now);
  // Frees the port, and drops whoever is still outside.
  void close();

  // What to poll, to learn that admit() has work.
  [[nodiscard]] std::vector<pollfd> requests() const;
  [[nodiscard]] bool met_another_secret() const { return met_another_secret_; }

 private:
  struct Caller {
    Channel channel;
    std::string challenge;
    double deadline = 0;
  };

  void accept_callers(double now);
  bool check(Caller& caller, const Message& answer);

  FileDescriptor listener_;
  Secret secret_;
  std::deque<Caller> callers_;
  bool met_another_secret_ = false;
};

// A rank's side. It calls `while_waiting` every tick, and returns false if the other end hangs up
// or is no coordinator. Throws InputError if their secrets differ.
bool pass_gate(Channel& channel, const Secret& secret, const std::function<void()>& while_waiting);

// Throws InputError, with the remedy, unless rank 0's `proof` of `claim` holds.
void require_same_secret(const Secret& secret, const std::string& proof, const std::string& claim);

}  // namespace qat
