#pragma once

#include <c10/core/Device.h>

#include <functional>
#include <memory>
#include <string>
#include <torch/csrc/distributed/c10d/HashStore.hpp>

#include "core/base/error.h"
#include "core/dist/group.h"
#include "core/launch/sockets.h"

namespace qat {

// A collective failed, most likely because of what happened to another rank.
class CollectiveError : public RunError {
 public:
  using RunError::RunError;
};

// The default is a group of one.
struct GroupOptions {
  int rank = 0;
  int size = 1;
  at::Device device = at::kCPU;
  c10::intrusive_ptr<c10d::Store> store = c10::make_intrusive<c10d::HashStore>();
  bool single_host = true;
  std::string address = kLoopback;  // Of this host, as the others reach it.
  // What only rank `from` can tell rank `to`. All have the same length.
  std::function<std::string(int from, int to)> password;
  // A collective on a GPU cannot throw: it waits for ever. This is then called with the cause,
  // once, from a thread of the group's.
  std::function<void(const std::string& cause)> on_fault = [](const std::string&) {};
  bool traces_transport = false;  // NCCL names it only in its log, which this takes over.
};

// A collective: NCCL for a CUDA device, Gloo for the CPU. Destroying the group is a collective too.
std::unique_ptr<Group> connect_group(const GroupOptions& options);

}  // namespace qat
