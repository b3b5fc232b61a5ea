#include "core/engine/transfers.h"

#include <ATen/ops/empty.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <utility>

namespace qat {
namespace {

c10::Stream current_stream(at::Device device) {
  return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
}

void copy_all(std::vector<at::Tensor>& to, const std::vector<at::Tensor>& from, at::Device device) {
  for (size_t i = 0; i < from.size(); ++i) {
    if (i == to.size()) to.push_back(at::empty(from[i].sizes(), from[i].options().device(device)));
    to[i].copy_(from[i], /*non_blocking=*/true);
  }
}

}  // namespace

Uploads::Uploads(at::Device device) : device_(device) {
  if (device.is_cpu()) return;
  side_stream_ = c10::impl::VirtualGuardImpl(device.type()).getStreamFromGlobalPool(device, true);
}

const std::vector<at::Tensor>& Uploads::send(const std::vector<at::Tensor>& batch) {
  if (!side_stream_) return current_ = batch;
  std::vector<at::Tensor>& landing = landing_[turn_++ % landing_.size()];
  c10::Event arrival(device_.type());
  {
    const c10::StreamGuard guard(*side_stream_);
    copy_all(landing, batch, device_);
    arrival.record(*side_stream_);
  }
  arrival.block(current_stream(device_));
  copy_all(current_, landing, device_);
  return current_;
}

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
