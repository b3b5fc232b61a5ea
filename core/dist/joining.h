#pragma once

#include <string>

#include "core/launch/channel.h"
#include "core/launch/ending.h"
#include "core/launch/secret.h"
#include "core/launch/sockets.h"
#include "core/launch/topology.h"

namespace qat {

// What a rank holds once all ranks have joined.
struct Membership {
  Channel coordinator;
  std::string master_host;
  std::string run_token;
  std::string address;  // Of this host, as the others reach it.
};

// Rank 0 opens the socket on which the others join, and sees to it that they can find it.
FileDescriptor open_for_joining(const Topology& topology, const Secret& secret);

// Waits for the coordinator's welcome, and ends the process if that does not come. Throws
// InputError if rank 0 has another secret.
Membership join_run(const Topology& topology, const Secret& secret, bool on_gpu, double timeout_s,
                    const Ending& ending);

}  // namespace qat
