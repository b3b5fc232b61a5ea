#pragma once

// Copies between the host and the device that make neither wait for the other. On the CPU they are
// plain copies, or nothing.

#include <ATen/core/Tensor.h>
#include <c10/core/Event.h>
#include <c10/core/Stream.h>

#include <array>
#include <deque>
#include <optional>
#include <vector>

namespace qat {

// Brings batches to tensors that keep their address, which a CUDA graph needs.
class Uploads {
 public:
  explicit Uploads(at::Device device);

  // A batch travels on a side stream while the step before it runs. The work that used the batch
  // before that one must have finished. All batches must have the same shapes.
  const std::vector<at::Tensor>& send(const std::vector<at::Tensor>& batch);

 private:
  at::Device device_;
  std::optional<c10::Stream> side_stream_;
  std::array<std::vector<at::Tensor>, 2> landing_;
  size_t turn_ = 0;
  std::vector<at::Tensor> current_;
};

// A queue of small tensors on their way to the host.
class Downloads {
 public:
  void push(const at::Tensor& values);
  // Waits for the oldest.
  at::Tensor pop();
  [[nodiscard]] size_t size() const { return queue_.size(); }

 private:
  struct Entry {
    at::Tensor values;
    std::optional<c10::Event> arrival;
  };
  std::deque<Entry> queue_;
};

}  // namespace qat
