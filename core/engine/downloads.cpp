#include "core/engine/downloads.h"

#include <ATen/ops/empty.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <utility>

namespace qat {
namespace {

c10::Stream current_stream(at::Device device) {
  return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
}

}  // namespace

void Downloads::push(const at::Tensor& values) {
  const bool on_gpu = !values.is_cpu();
  Entry entry = {at::empty(values.sizes(), at::dtype(values.scalar_type()).pinned_memory(on_gpu)),
                 std::nullopt};
  entry.values.copy_(values, /*non_blocking=*/true);
  if (on_gpu) entry.arrival.emplace(values.device().type()).record(current_stream(values.device()));
  queue_.push_back(std::move(entry));
}

at::Tensor Downloads::pop() {
  const Entry entry = std::move(queue_.front());
  queue_.pop_front();
  if (entry.arrival) entry.arrival->synchronize();
  return entry.values;
}

}  // namespace qat
