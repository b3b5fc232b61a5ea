#pragma once

#include <chrono>
#include <optional>
#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "core/dist/backend_group.h"

namespace qat {

// In effect none. Only the coordinator can tell a hang from a long wait for a rank that is busy.
inline constexpr std::chrono::hours kBackendTimeout(7 * 24);

struct Connection {
  c10::intrusive_ptr<c10d::Backend> backend;
  std::function<std::string()> transport;
  // The cause of a failure that no call will report. Any thread may ask. Empty if there are none
  // such.
  std::function<std::optional<std::string>()> fault;
};

Connection connect_gloo(const GroupOptions& group);

// Defined only in a CUDA build.
Connection connect_nccl(const GroupOptions& group);

}  // namespace qat
