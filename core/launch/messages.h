#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

// What the ranks and the coordinator tell each other. A run goes Challenge, Proofs, Hello, Welcome,
// Posts and Heartbeats, Done, unless a Failure cuts it short. Each rank passes the last word on to
// its supervisor.

namespace qat {

using Bytes = std::vector<uint8_t>;

// The coordinator asks a caller to prove that it has the run's secret.
struct Challenge {
  std::string token;
  auto fields() { return std::tie(token); }
};

// The answer to a challenge. A rank's comes with a challenge of its own.
struct Proof {
  std::string code;
  std::string challenge;
  auto fields() { return std::tie(code, challenge); }
};

// A rank introduces itself.
struct Hello {
  int rank = 0;
  int world_size = 0;
  std::string host;
  std::string address;  // Tells apart hosts that have the same name.
  bool on_gpu = false;
  auto fields() { return std::tie(rank, world_size, host, address, on_gpu); }
};

// All ranks have joined.
struct Welcome {
  std::string run_token;  // New for every start.
  std::string master_host;
  std::string master_address;  // As other hosts reach it.
  auto fields() { return std::tie(run_token, master_host, master_address); }
};

// An entry for the store of every rank. The coordinator passes it on to all.
struct Post {
  std::string key;
  Bytes value;
  auto fields() { return std::tie(key, value); }
};

// The sender is alive. The coordinator's are blank.
struct Heartbeat {
  uint64_t reports = 0;
  bool waiting_for_peers = false;
  std::string activity;
  auto fields() { return std::tie(reports, waiting_for_peers, activity); }
};

// From a rank, that it has finished; from the coordinator, that all have.
struct Done {
  int exit_code = 0;
  auto fields() { return std::tie(exit_code); }
};

// From a rank, its own error; from the coordinator, the one with which the run ends.
struct Failure {
  int exit_code = 0;
  std::string message;
  bool speaks_for_host = true;  // Whether the receiver is the rank that prints it.
  auto fields() { return std::tie(exit_code, message, speaks_for_host); }
};

using Message = std::variant<Challenge, Proof, Hello, Welcome, Post, Heartbeat, Done, Failure>;

// Often enough that a few late heartbeats never add up to the time-out.
constexpr double heartbeat_interval_s(double timeout_s) {
  return timeout_s < 5 ? timeout_s / 10 : 0.5;
}

}  // namespace qat
