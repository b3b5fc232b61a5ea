#pragma once

#include <chrono>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include "core/dist/backend_group.h"

namespace qat {

// In effect none. Only the coordinator can tell a hang from a long wait for a rank that is busy.
inline constexpr std::chrono::hours kBackendTimeout(7 * 24);

c10::intrusive_ptr<c10d::Backend> make_gloo_backend(const c10::intrusive_ptr<c10d::Store>& store,
                                                    const GroupOptions& group);

// Defined only in a CUDA build.
c10::intrusive_ptr<c10d::Backend> make_nccl_backend(const c10::intrusive_ptr<c10d::Store>& store,
                                                    const GroupOptions& group);

}  // namespace qat
