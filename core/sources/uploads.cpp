#include "core/sources/uploads.h"

#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "core/launch/activity.h"

namespace qat {
namespace {

void copy_all(StepInput& to, const StepInput& from, at::Device device) {
  for (const auto member : kStepInputTensors) {
    const at::Tensor& source = from.*member;
    if (!source.defined()) continue;
    at::Tensor& copy = to.*member;
    if (!copy.defined()) copy = source.new_empty(source.sizes(), source.options().device(device));
    copy.copy_(source, /*non_blocking=*/true);
  }
}

}  // namespace

Uploads::Uploads(at::Device device) : device_(device) {
  if (device.is_cpu()) return;
  side_stream_ = c10::impl::VirtualGuardImpl(device.type()).getStreamFromGlobalPool(device, true);
}

StepInput Uploads::send(const StepInput& batch,
                        const std::function<void(const at::Tensor&)>& complete) {
  if (!side_stream_) {
    if (complete) complete(batch.images);
    return batch;
  }
  // A full queue waits for the device, and so for its collectives.
  const WaitingForPeers waiting;
  StepInput& landing = landing_[turn_++ % landing_.size()];
  c10::Event arrival(device_.type());
  {
    const c10::StreamGuard guard(*side_stream_);
    copy_all(landing, batch, device_);
    if (complete) complete(landing.images);
    arrival.record(*side_stream_);
  }
  arrival.block(c10::impl::VirtualGuardImpl(device_.type()).getStream(device_));
  copy_all(current_, landing, device_);
  return current_;
}

}  // namespace qat
