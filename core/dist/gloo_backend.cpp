#include <cstdlib>
#include <iostream>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "core/dist/backends.h"

namespace qat {
namespace {

// Gloo greets on standard output, which may have to hold nothing but JSON.
class MutedOutput {
 public:
  MutedOutput() : buffer_(std::cout.rdbuf(nullptr)) {}
  MutedOutput(const MutedOutput&) = delete;
  MutedOutput& operator=(const MutedOutput&) = delete;
  ~MutedOutput() { std::cout.rdbuf(buffer_); }

 private:
  std::streambuf* buffer_;
};

}  // namespace

Connection connect_gloo(const GroupOptions& group) {
  using Gloo = c10d::ProcessGroupGloo;
  c10::intrusive_ptr<Gloo::Options> options;
  const char* const interface = group.single_host ? nullptr : std::getenv("GLOO_SOCKET_IFNAME");
  if (interface != nullptr) {
    options = Gloo::Options::create_default(kBackendTimeout);
  } else {
    // Gloo's own choice is whatever the host's name resolves to, which is often loopback.
    options = Gloo::Options::create(kBackendTimeout);
    options->devices.push_back(Gloo::createDeviceForHostname(group.address));
  }
  const MutedOutput muted;
  return {.backend = c10::make_intrusive<Gloo>(group.store, group.rank, group.size, options),
          .transport = [network = interface != nullptr ? interface : group.address] {
            return "TCP on " + network;
          }};
}

}  // namespace qat
