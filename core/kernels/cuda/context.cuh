#pragma once

#include <algorithm>
#include <functional>
#include <utility>

#include "core/kernels/cuda/launch.cuh"

namespace qat::gpu {

// What all launches share: the stream, and room for each block's partial sums.
class Context {
 public:
  // A grid has at most one wave of blocks, or else a single row of them.
  explicit Context(std::function<cudaStream_t()> current_stream)
      : current_stream_(std::move(current_stream)),
        partial_floats_(std::max(2 * kMaxChannels, processor_count() * kMaxSumsPerProcessor)) {
    check(cudaMalloc(&partials_, partial_floats_ * sizeof(float)));
  }
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() { cudaFree(partials_); }

  [[nodiscard]] cudaStream_t stream() const { return current_stream_(); }
  [[nodiscard]] float* partials() const { return static_cast<float*>(partials_); }
  [[nodiscard]] size_t partial_floats() const { return partial_floats_; }

 private:
  static constexpr size_t kMaxChannels = 1 << 20;
  // Eight blocks, each with nine sums for each of 128 channels.
  static constexpr size_t kMaxSumsPerProcessor = size_t{8} * 9 * 128;

  std::function<cudaStream_t()> current_stream_;
  size_t partial_floats_;
  void* partials_ = nullptr;
};

}  // namespace qat::gpu
