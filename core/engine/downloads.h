#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Event.h>

#include <deque>
#include <optional>

namespace qat {

// A queue of small tensors on their way to the host, which makes neither side wait.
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
