#pragma once

#include <functional>

#include "core/engine/cuda.h"

namespace qat {

// Runs the same work again and again, as one CUDA graph once it has run a few times.
class Replay {
 public:
  void run(const std::function<void()>& work, bool may_capture) {
    if (may_capture && runs_++ == kRunsBeforeCapture) graph_ = cuda::capture(work);
    graph_ ? graph_() : work();
  }

  // For when the work changes. It also frees the memory that the graph holds.
  void release() { *this = {}; }

 private:
  // cuDNN picks its algorithms and NCCL connects on first use, and a graph can capture neither.
  static constexpr int64_t kRunsBeforeCapture = 2;

  int64_t runs_ = 0;
  std::function<void()> graph_;
};

}  // namespace qat
