#pragma once

#include <c10/core/Device.h>

#include <memory>
#include <string>

#include "core/base/error.h"
#include "core/dist/group.h"
#include "core/dist/sockets.h"

namespace qat {

// A collective failed, most likely because of what happened to another rank.
class CollectiveError : public RunError {
 public:
  using RunError::RunError;
};

struct GroupOptions {
  int rank = 0;
  int size = 1;
  at::Device device = at::kCPU;
  Endpoint store;
  bool single_host = true;
  std::string address = kLoopback;  // Of this host, as the others reach it.
};

// A collective: NCCL for a CUDA device, Gloo for the CPU. Destroying the group is a collective too.
std::unique_ptr<Group> connect_group(const GroupOptions& options);

}  // namespace qat
