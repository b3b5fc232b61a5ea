#pragma once

#include <string>

#include "core/base/files.h"

namespace qat {

inline constexpr const char* kLoopback = "127.0.0.1";

struct Endpoint {
  std::string host;
  int port = 0;
};

bool is_loopback(const std::string& host);
bool is_known_host(const std::string& host);

// Where the servers of a run listen: on loopback if all ranks are on this host, or else on every
// interface, which is the empty host.
std::string listening_host(bool single_host, const std::string& master_addr);

// Port 0 takes any free one. Throws InputError if the port is taken.
FileDescriptor listen_on(const Endpoint& endpoint);

// Throws RunError with the bare reason. Gives up on an address after a second or so.
FileDescriptor connect_to(const Endpoint& endpoint);

// This end of a socket, with a numeric host.
Endpoint local_endpoint(const FileDescriptor& socket);

// The address of this host that routes to `host`. Sends nothing to it.
std::string address_towards(const std::string& host);

}  // namespace qat
