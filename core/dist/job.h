#pragma once

#include <c10/core/Device.h>

#include <functional>
#include <string>

#include "core/dist/group.h"
#include "core/launch/topology.h"

namespace qat {

struct JobOptions {
  at::Device device = at::kCPU;
  double timeout_s = 600;
  // Gets the message, without "error: ", on each rank that is still alive. With several ranks it
  // may be called from another thread while the body runs, so what it uses must outlive the body.
  std::function<void(const std::string&)> on_failure;
  // Even a run of one process gets a real Gloo or NCCL group, and the group knows its transport.
  bool examines_backend = false;
  // Added to the message of a collective that failed for no known cause.
  std::string collective_remedy;
};

// Call install_stop_handlers() first, or c10d's writes to a dead peer end the process.
//
// Joins the other ranks, runs `body`, waits for theirs, and returns the highest of their results.
// Output that a body could not write is a failure of its rank, once the body has returned.
//
// When a rank throws, dies, falls silent or hangs, each host prints one message that names it, and
// every rank exits with the same code, without returning. A run of one process has no time-out;
// when its body throws, this prints the message and returns the exit code.
int run_as_rank(const Topology& topology, const JobOptions& options,
                const std::function<int(Group&)>& body);

}  // namespace qat
