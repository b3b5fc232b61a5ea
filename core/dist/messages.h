#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <variant>

// What the ranks and the coordinator tell each other. A run goes Hello, Welcome, Heartbeats, Done,
// unless a Failure cuts it short. Each rank passes the last word on to its supervisor.

namespace qat {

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
  int store_port = 0;
  std::string master_host;
  std::string master_address;  // As other hosts reach it.
  auto fields() { return std::tie(store_port, master_host, master_address); }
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

using Message = std::variant<Hello, Welcome, Heartbeat, Done, Failure>;

// Often enough that a few late heartbeats never add up to the time-out.
constexpr double heartbeat_interval_s(double timeout_s) {
  return timeout_s < 5 ? timeout_s / 10 : 0.5;
}

}  // namespace qat
